/* Runnel's version. This file is the source; Cargo.toml follows it. */
#ifndef RUNNEL_VERSION_H_
#define RUNNEL_VERSION_H_

#define RNL_MAJOR_VERSION 0
#define RNL_MINOR_VERSION 1
#define RNL_PATCH_VERSION 0

/* Empty for a release; otherwise such as "-dev" or "-rc1". */
#define RNL_VERSION_SUFFIX "-dev"

#define RNL_STRINGIFY_(x) #x
#define RNL_STRINGIFY(x) RNL_STRINGIFY_(x)

#define RNL_VERSION_STRING                                               \
  RNL_STRINGIFY(RNL_MAJOR_VERSION) "." RNL_STRINGIFY(RNL_MINOR_VERSION)  \
  "." RNL_STRINGIFY(RNL_PATCH_VERSION) RNL_VERSION_SUFFIX

#endif /* RUNNEL_VERSION_H_ */
