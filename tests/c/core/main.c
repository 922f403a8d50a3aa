/* Runs the one check whose function is named on the command line. TensorFlow 2.22 passes them all. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  void* check = argc == 2 ? dlsym(dlopen(NULL, RTLD_NOW), argv[1]) : NULL;
  if (!check) {
    fprintf(stderr, "usage: %s check_NAME\n", argv[0]);
    return 2;
  }
  ((void (*)(void))check)();
  return 0;
}
