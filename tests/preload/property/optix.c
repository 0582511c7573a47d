// Only its file name matters.
int optixQueryFunctionTable(void) { return 0; }
