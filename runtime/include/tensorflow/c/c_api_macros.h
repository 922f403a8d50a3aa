/* Macros that the other headers share. */
#ifndef RUNNEL_TENSORFLOW_C_C_API_MACROS_H_
#define RUNNEL_TENSORFLOW_C_C_API_MACROS_H_

#include <stddef.h>

#ifndef TF_CAPI_EXPORT
#define TF_CAPI_EXPORT __attribute__((visibility("default")))
#endif

#ifndef TF_Bool
#define TF_Bool unsigned char
#endif

/* How far a struct reaches, up to and including one member. */
#ifndef TF_OFFSET_OF_END
#define TF_OFFSET_OF_END(TYPE, MEMBER) (offsetof(TYPE, MEMBER) + sizeof(((TYPE*)0)->MEMBER))
#endif

#endif /* RUNNEL_TENSORFLOW_C_C_API_MACROS_H_ */
