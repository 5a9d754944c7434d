// Names, which the C library would look up on this machine and in its network.
#include <dlfcn.h>
#include <netdb.h>
#include <unistd.h>

#include "runtime.h"

using namespace mrclab;

extern "C" {

int gethostname(char* name, size_t size) { return status_of(call("host_name", name, size)); }

int getaddrinfo(const char* node, const char* service, const addrinfo* given, addrinfo** found) {
    static const auto numeric = reinterpret_cast<decltype(getaddrinfo)*>(dlsym(RTLD_NEXT, "getaddrinfo"));
    char address[16];
    if (node && call("address_of", node, address) == 0) node = address;
    // To sort several answers, or to heed AI_ADDRCONFIG, it would ask for this machine's interfaces.
    addrinfo hints = given ? *given : addrinfo{};
    hints.ai_flags = (hints.ai_flags & ~AI_ADDRCONFIG) | AI_NUMERICHOST;
    if (!node && hints.ai_family == AF_UNSPEC) hints.ai_family = AF_INET;
    if (!hints.ai_socktype) hints.ai_socktype = SOCK_STREAM;
    return numeric(node, service, &hints, found);
}

hostent* gethostbyname(const char* name) {
    static const auto numeric = reinterpret_cast<decltype(gethostbyname)*>(dlsym(RTLD_NEXT, "gethostbyname"));
    char address[16];
    return call("address_of", name, address) == 0 ? numeric(address) : (h_errno = HOST_NOT_FOUND, nullptr);
}
}
