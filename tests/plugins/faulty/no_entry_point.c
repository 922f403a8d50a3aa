// Finding: library/entry points: it has no entry point
int answer(void) { return 42; }
