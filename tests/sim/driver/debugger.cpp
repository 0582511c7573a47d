// A driver has this library beside it, to write core dumps. The simulator's writes its own.
