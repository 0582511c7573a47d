// Talks to Perfetto's trace processor in a worker. The numbers are those of its
// trace_processor.proto.

function varint(value) {
  return value < 128 ? [value] : [(value & 127) | 128, ...varint(value >>> 7)];
}

function field(number, bytes) {
  const head = [...varint((number << 3) | 2), ...varint(bytes.length)];
  const all = new Uint8Array(head.length + bytes.length);
  all.set(head);
  all.set(bytes, head.length);
  return all;
}

// The first field of each number that holds bytes, if all of them have arrived.
function fields(bytes) {
  const found = {};
  let at = 0;
  const next = () => {
    const byte = bytes[at++];
    return !(byte >= 128) ? byte : (byte & 127) + 128 * next();
  };
  while (at < bytes.length) {
    const tag = next();
    const size = next();
    if ((tag & 7) !== 2) continue;
    at += size;
    if (at <= bytes.length) found[tag >> 3] ??= bytes.subarray(at - size, at);
  }
  return found;
}

const APPEND = 1, FINALIZE = 2, QUERY = 3;
const text = bytes => new TextDecoder().decode(bytes);
let worker, port, sequence;

function request(method, body = new Uint8Array()) {
  const head = [8, ...varint(sequence++), 16, method];
  const message = new Uint8Array(head.length + body.length);
  message.set(head);
  message.set(body, head.length);
  return new Promise((resolve, reject) => {
    let reply = new Uint8Array();
    worker.onerror = error => reject(new Error(error.message));
    port.onmessage = ({data}) => {
      reply = new Uint8Array([...reply, ...data]);
      const whole = fields(reply)[1];
      if (whole) resolve(fields(whole));
    };
    port.postMessage(field(1, message));
  });
}

async function load(engine, trace) {
  worker?.terminate();
  worker = new Worker(engine);
  const channel = new MessageChannel();
  worker.postMessage(channel.port1, [channel.port1]);
  [port, sequence] = [channel.port2, 0];
  const bytes = new Uint8Array(await (await fetch(trace)).arrayBuffer());
  const appended = await request(APPEND, field(101, bytes));
  const finished = await request(FINALIZE);
  const error = fields(appended[201] ?? [])[2] ?? fields(finished[212] ?? [])[1];
  if (error) throw new Error(text(error));
}

// `sql` gives one cell of JSON.
async function query(sql) {
  const reply = await request(QUERY, field(103, field(1, new TextEncoder().encode(sql))));
  const result = fields(reply[203]);
  if (result[2]?.length) throw new Error(text(result[2]));
  return JSON.parse(text(fields(result[3])[5]).replace(/\0$/, ''));
}
