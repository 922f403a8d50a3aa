// Finding: library/symbols: 2 unresolved, starting with TF_Absent
void TF_AbsentFunction(void);
void TF_AbsentToo(void);

void TF_InitKernel(void) {
  TF_AbsentFunction();
  TF_AbsentToo();
}
