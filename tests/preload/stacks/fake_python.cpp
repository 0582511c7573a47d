// An interpreter that gives the version in FAKE_VERSION, and whose objects are all zeros.
#include <cstdlib>

extern "C" {
char PyCode_Type[1024];
char PyType_Type[1024];
const char* Py_GetVersion() { return std::getenv("FAKE_VERSION"); }
void* PyGILState_GetThisThreadState() { std::abort(); }
int _Py_IsFinalizing() { return 0; }
int Py_IsFinalizing() { return 0; }
}
