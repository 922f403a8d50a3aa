/* Stands in for the compiler and the system's headers on x86-64 Linux, so that a header reads the
   same on every machine. Changing a line changes what stored baselines are compared with. */

#define __STDC__ 1
#define __STDC_HOSTED__ 1
#define __STDC_VERSION__ 201710L
#define __GNUC__ 12
#define __GNUC_MINOR__ 2
#define __GNUC_PATCHLEVEL__ 0
#define __ELF__ 1
#define __linux__ 1
#define __unix__ 1
#define __x86_64__ 1
#define __LP64__ 1
#define _LP64 1
#define __WORDSIZE 64
#define __CHAR_BIT__ 8
#define __SIZEOF_INT__ 4
#define __SIZEOF_LONG__ 8
#define __SIZEOF_POINTER__ 8
#define __SIZEOF_SIZE_T__ 8
#define __SIZEOF_INT128__ 16
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __BYTE_ORDER__ 1234
#define __LITTLE_ENDIAN 1234
#define __BIG_ENDIAN 4321
#define __BYTE_ORDER 1234
#define __has_attribute(name) 1
#define __BEGIN_DECLS
#define __END_DECLS

#define NULL ((void*)0)
#define true 1
#define false 0
#define CHAR_BIT 8
#define PATH_MAX 4096
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295U
#define LONG_MAX 9223372036854775807L
#define LONG_MIN (-LONG_MAX - 1)
#define ULONG_MAX 18446744073709551615UL
#define LLONG_MAX LONG_MAX
#define LLONG_MIN LONG_MIN
#define ULLONG_MAX ULONG_MAX
#define INT8_MAX 127
#define UINT8_MAX UCHAR_MAX
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LONG_MAX
#define INT64_MIN LONG_MIN
#define UINT64_MAX ULONG_MAX
#define INTPTR_MAX LONG_MAX
#define UINTPTR_MAX ULONG_MAX
#define SIZE_MAX ULONG_MAX
#define INT8_C(number) number
#define UINT8_C(number) number
#define INT16_C(number) number
#define UINT16_C(number) number
#define INT32_C(number) number
#define UINT32_C(number) number##U
#define INT64_C(number) number##L
#define UINT64_C(number) number##UL

typedef _Bool bool;
typedef signed char int8_t, int_least8_t, int_fast8_t, __s8;
typedef unsigned char uint8_t, uint_least8_t, uint_fast8_t, u_char, u_int8_t, __u8;
typedef short int16_t, int_least16_t, __s16;
typedef unsigned short uint16_t, uint_least16_t, char16_t, u_short, u_int16_t, __u16;
typedef int int32_t, int_least32_t, wchar_t, pid_t, clockid_t, sig_atomic_t, __s32;
typedef unsigned uint32_t, uint_least32_t, char32_t, wint_t, mode_t, uid_t, gid_t, socklen_t, u_int,
    u_int32_t, __u32;
typedef long int64_t, int_least64_t, int_fast16_t, int_fast32_t, int_fast64_t, intptr_t, intmax_t,
    ptrdiff_t, ssize_t, off_t, off64_t, time_t, clock_t, suseconds_t, __s64;
typedef unsigned long uint64_t, uint_least64_t, uint_fast16_t, uint_fast32_t, uint_fast64_t,
    uintptr_t, uintmax_t, size_t, dev_t, ino_t, pthread_t, u_long, u_int64_t, __u64;
typedef __int128 __int128_t;
typedef unsigned __int128 __uint128_t;

struct timespec { time_t tv_sec; long tv_nsec; };
struct timeval { time_t tv_sec; suseconds_t tv_usec; };
struct iovec { void* iov_base; size_t iov_len; };
