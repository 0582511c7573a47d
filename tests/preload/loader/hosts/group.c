// Makes a plug-in depend on libseeker.so, which then shares its scope.

void Seek(void);

void SeekFromGroup(void) { Seek(); }
