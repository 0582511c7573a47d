// Breaks every rule that preload_test.cpp holds the real preload to.

#include <string>

std::string careless_name = "needs a destructor";

extern "C" int cudaMalloc() { return 0; }
