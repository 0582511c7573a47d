#include "preload/policy/fence/descriptor_server.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstring>

#include "base/thread.h"

namespace gpuguard::preload {
namespace {

// Linux names a socket that is bound to nothing by a zero byte and five digits.
constexpr size_t kSocketNameSize = 6;
constexpr socklen_t kSocketAddressSize = offsetof(sockaddr_un, sun_path) + kSocketNameSize;

sockaddr* AsGeneric(sockaddr_un& address) { return reinterpret_cast<sockaddr*>(&address); }

int NewBoundSocket() {
  const int number = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  sockaddr_un unnamed{AF_UNIX, {}};
  if (number < 0 || bind(number, AsGeneric(unnamed), sizeof unnamed.sun_family) == 0) return number;
  close(number);
  return -1;
}

std::array<char, 8> NameOfSocket(int number) {
  sockaddr_un address{};
  socklen_t size = sizeof address;
  std::array<char, 8> name{};
  if (getsockname(number, AsGeneric(address), &size) == 0 && address.sun_family == AF_UNIX) {
    std::memcpy(name.data(), address.sun_path, kSocketNameSize);
  }
  return name;
}

// One byte, with room for one descriptor.
struct DescriptorMessage {
  DescriptorMessage() {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  DescriptorMessage(const DescriptorMessage&) = delete;
  DescriptorMessage& operator=(const DescriptorMessage&) = delete;

  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

bool DescriptorServer::Start() {
  socket_ = NewBoundSocket();
  if (socket_ < 0) return false;
  name_ = NameOfSocket(socket_);
  const auto serve = [](void* server) -> void* {
    static_cast<DescriptorServer*>(server)->Serve();
    return nullptr;
  };
  if (const auto thread = StartThread(serve, this)) return pthread_detach(*thread) == 0;
  close(socket_);
  socket_ = -1;
  return false;
}

void DescriptorServer::Serve() {
  // The host may close our descriptor, and get its number for something else.
  while (NameOfSocket(socket_) == name_) {
    uint64_t secret = 0;
    sockaddr_un client{};
    socklen_t size = sizeof client;
    const ssize_t got = recvfrom(socket_, &secret, sizeof secret, 0, AsGeneric(client), &size);
    if (got < 0 && errno != EINTR) return;
    if (got != sizeof secret || NameOfSocket(socket_) != name_) continue;
    DescriptorMessage reply;
    reply.header.msg_name = &client;
    reply.header.msg_namelen = size;
    const std::lock_guard lock(mutex_);
    if (const auto offered = descriptors_.find(secret); offered != descriptors_.end()) {
      cmsghdr* rights = CMSG_FIRSTHDR(&reply.header);
      rights->cmsg_len = CMSG_LEN(sizeof(int));
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      const int descriptor = offered->second.get();
      std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
    } else {
      reply.header.msg_controllen = 0;
    }
    sendmsg(socket_, &reply.header, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
}

std::optional<DescriptorServer::Offer> DescriptorServer::Add(int descriptor) {
  if (descriptor < 0) return std::nullopt;
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  uint64_t secret = 0;
  const bool has_secret = getrandom(&secret, sizeof secret, 0) == sizeof secret;
  const std::lock_guard lock(mutex_);
  if (has_secret && (socket_ >= 0 || Start()) &&
      descriptors_.try_emplace(secret, descriptor).second) {
    return Offer{name_, secret};
  }
  close(descriptor);
  return std::nullopt;
}

void DescriptorServer::Withdraw(const Offer& offer) {
  const std::lock_guard lock(mutex_);
  descriptors_.erase(offer.secret);
}

Descriptor DescriptorServer::Fetch(const Offer& offer) {
  constexpr timeval kPatience{30, 0};
  const Descriptor own(NewBoundSocket());
  sockaddr_un server{AF_UNIX, {}};
  std::memcpy(server.sun_path, offer.socket.data(), kSocketNameSize);
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    setsockopt(own.get(), SOL_SOCKET, option, &kPatience, sizeof kPatience);
  }
  DescriptorMessage reply;
  const bool answered =
      connect(own.get(), AsGeneric(server), kSocketAddressSize) == 0 &&
      TEMP_FAILURE_RETRY(send(own.get(), &offer.secret, sizeof offer.secret, MSG_NOSIGNAL)) > 0 &&
      TEMP_FAILURE_RETRY(recvmsg(own.get(), &reply.header, MSG_CMSG_CLOEXEC)) > 0;
  const cmsghdr* rights = answered ? CMSG_FIRSTHDR(&reply.header) : nullptr;
  int descriptor = -1;
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  }
  return Descriptor(descriptor);
}

}  // namespace gpuguard::preload
