// Prints the row of src/preload/stacks/python_layout.h for the CPython whose headers it is built
// with:
//   cc -I PREFIX/include/python3.N python_layout.c && ./a.out
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define FIELD(name, value) printf(", ." #name " = %d", (int)(value))

static int KindShift(void) {
  PyASCIIObject text = {0};
  text.state.kind = 1;
  unsigned bits = 0;
  memcpy(&bits, &text.state, sizeof bits);
  return __builtin_ctz(bits);
}

static void PrintFrameFields(void) {
#if PY_MINOR_VERSION <= 10
  FIELD(thread_frame, offsetof(PyThreadState, frame));
  FIELD(frame_previous, offsetof(PyFrameObject, f_back));
  FIELD(frame_code, offsetof(PyFrameObject, f_code));
  FIELD(frame_position, offsetof(PyFrameObject, f_lasti));
#elif PY_MINOR_VERSION <= 12
  FIELD(thread_frame, offsetof(PyThreadState, cframe));
  FIELD(cframe_frame, offsetof(_PyCFrame, current_frame));
  FIELD(frame_previous, offsetof(_PyInterpreterFrame, previous));
  FIELD(frame_code, offsetof(_PyInterpreterFrame, f_code));
  FIELD(frame_position, offsetof(_PyInterpreterFrame, prev_instr));
#else
  FIELD(thread_frame, offsetof(PyThreadState, current_frame));
  FIELD(frame_previous, offsetof(_PyInterpreterFrame, previous));
  FIELD(frame_code, offsetof(_PyInterpreterFrame, f_executable));
  FIELD(frame_position, offsetof(_PyInterpreterFrame, instr_ptr));
#endif
#if PY_MINOR_VERSION >= 11
  FIELD(frame_owner, offsetof(_PyInterpreterFrame, owner));
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
  FIELD(frame_copy_index, offsetof(_PyInterpreterFrame, tlbc_index));
  FIELD(code_copies, offsetof(PyCodeObject, co_tlbc));
#endif
}

static void PrintCodeFields(void) {
  FIELD(code_file, offsetof(PyCodeObject, co_filename));
  FIELD(code_name, offsetof(PyCodeObject, co_name));
  FIELD(code_first_line, offsetof(PyCodeObject, co_firstlineno));
#if PY_MINOR_VERSION == 9
  FIELD(code_lines, offsetof(PyCodeObject, co_lnotab));
#else
  FIELD(code_lines, offsetof(PyCodeObject, co_linetable));
#endif
#if PY_MINOR_VERSION >= 11
  FIELD(code_first_traceable, offsetof(PyCodeObject, _co_firsttraceable));
  FIELD(code_size, offsetof(PyCodeObject, co_code_adaptive));
#else
  FIELD(code_size, sizeof(PyCodeObject));
#endif
}

static void PrintScopeFields(void) {
#if PY_MINOR_VERSION <= 10
  FIELD(frame_globals, offsetof(PyFrameObject, f_globals));
  FIELD(frame_locals, offsetof(PyFrameObject, f_localsplus));
#else
  FIELD(frame_globals, offsetof(_PyInterpreterFrame, f_globals));
  FIELD(frame_locals, offsetof(_PyInterpreterFrame, localsplus));
  FIELD(type_shared_keys, offsetof(PyHeapTypeObject, ht_cached_keys));
#endif
}

int main(void) {
  printf("{.minor = %d", PY_MINOR_VERSION);
  FIELD(header, sizeof(PyObject));
  PrintFrameFields();
  PrintCodeFields();
  FIELD(text_kind_shift, KindShift());
  FIELD(text_ascii_size, sizeof(PyASCIIObject));
  FIELD(text_compact_size, sizeof(PyCompactUnicodeObject));
  PrintScopeFields();
  puts("},");
  return 0;
}

// What the reader takes to be the same in every version, counted from the end of the header.
#define FOLLOWS_HEADER(type, field, offset) \
  _Static_assert(offsetof(type, field) == sizeof(PyObject) + (offset), #field)
FOLLOWS_HEADER(PyObject, ob_type, -8);
FOLLOWS_HEADER(PyVarObject, ob_size, 0);
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
FOLLOWS_HEADER(PyBytesObject, ob_shash, 8);
FOLLOWS_HEADER(PyASCIIObject, hash, 8);
FOLLOWS_HEADER(PyBytesObject, ob_sval, 16);
FOLLOWS_HEADER(PyASCIIObject, length, 0);
FOLLOWS_HEADER(PyASCIIObject, state, 16);
FOLLOWS_HEADER(PyTypeObject, tp_basicsize, 16);
FOLLOWS_HEADER(PyTypeObject, tp_hash, 104);
FOLLOWS_HEADER(PyTypeObject, tp_members, 224);
FOLLOWS_HEADER(PyTypeObject, tp_name, 8);
FOLLOWS_HEADER(PyTypeObject, tp_flags, 152);
FOLLOWS_HEADER(PyTypeObject, tp_dictoffset, 272);
FOLLOWS_HEADER(PyListObject, ob_item, 8);
FOLLOWS_HEADER(PyDictObject, ma_keys, 16);
FOLLOWS_HEADER(PyDictObject, ma_values, 24);
FOLLOWS_HEADER(PyCellObject, ob_ref, 0);
#if PY_MINOR_VERSION >= 11
_Static_assert(FRAME_OWNED_BY_GENERATOR == 1 && FRAME_OWNED_BY_FRAME_OBJECT == 2, "owners");
#endif
