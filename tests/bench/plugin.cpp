// The library of which the benchmark loads 2,000 copies.
extern "C" int PluginVersion() { return 1; }
