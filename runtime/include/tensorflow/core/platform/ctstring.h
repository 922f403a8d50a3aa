/* TF_TString, the element of a string tensor, and inline functions for it.
 *
 * The client and the library free each other's strings, so all memory comes from malloc. When
 * that fails, a function leaves the string as it was, and returns NULL if it returns a pointer. */
#ifndef RUNNEL_TENSORFLOW_CORE_PLATFORM_CTSTRING_H_
#define RUNNEL_TENSORFLOW_CORE_PLATFORM_CTSTRING_H_

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Runnel supports little-endian targets only"
#endif

/* The kind is in the two lowest bits of each layout's `size`, below the number of bytes. */
typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,  /* The bytes are inside the struct. */
  TF_TSTR_LARGE = 1,  /* The string owns a block from malloc. */
  TF_TSTR_OFFSET = 2, /* Read-only bytes at a fixed distance from the struct. */
  TF_TSTR_VIEW = 3,   /* Read-only bytes that belong to someone else. */
  TF_TSTR_TYPE_MASK = 3
} TF_TString_Type;

enum { TF_TString_SmallCapacity = 22 };

/* Counts the views of some memory, so that it can outlive them all. */
typedef struct TStringOwnerCApi {
  void (*ref)(struct TStringOwnerCApi* self);
  bool (*unref)(struct TStringOwnerCApi* self);
  void* obj;
} TStringOwnerCApi;

typedef struct TF_TString {
  union {
    struct { uint8_t size; char str[TF_TString_SmallCapacity + 1]; } smll;
    struct { size_t size; size_t cap; char* ptr; } large;
    struct { uint32_t size; uint32_t offset; uint32_t count; } offset;
    struct { size_t size; const char* ptr; TStringOwnerCApi* owner_ref; } view;
    struct { uint8_t raw[24]; } raw;
  } u;
} TF_TString;

/* Makes an empty string out of uninitialized memory. Every other function needs this done. */
static inline void TF_TString_Init(TF_TString* string) { memset(string, 0, sizeof *string); }

static inline TF_TString_Type TF_TString_GetType(const TF_TString* string) {
  return (TF_TString_Type)(string->u.raw.raw[0] & TF_TSTR_TYPE_MASK);
}

static inline size_t TF_TString_GetSize(const TF_TString* string) {
  TF_TString_Type kind = TF_TString_GetType(string);
  if (kind == TF_TSTR_SMALL) return (size_t)string->u.smll.size >> 2;
  if (kind == TF_TSTR_OFFSET) return (size_t)string->u.offset.size >> 2;
  return string->u.large.size >> 2; /* A view has its size in the same place. */
}

/* How long the string can become without allocating; 0 if it is read-only. */
static inline size_t TF_TString_GetCapacity(const TF_TString* string) {
  TF_TString_Type kind = TF_TString_GetType(string);
  if (kind == TF_TSTR_SMALL) return TF_TString_SmallCapacity;
  return kind == TF_TSTR_LARGE ? string->u.large.cap : 0;
}

/* The bytes last until the string changes or moves. Those that it owns end with a NUL. */
static inline const char* TF_TString_GetDataPointer(const TF_TString* string) {
  TF_TString_Type kind = TF_TString_GetType(string);
  if (kind == TF_TSTR_SMALL) return string->u.smll.str;
  if (kind == TF_TSTR_OFFSET) return (const char*)string + string->u.offset.offset;
  return kind == TF_TSTR_LARGE ? string->u.large.ptr : string->u.view.ptr;
}

/* Releases what the string holds, and leaves it empty. */
static inline void TF_TString_Dealloc(TF_TString* string) {
  TF_TString_Type kind = TF_TString_GetType(string);
  if (kind == TF_TSTR_LARGE) free(string->u.large.ptr);
  if (kind == TF_TSTR_VIEW && string->u.view.owner_ref) {
    string->u.view.owner_ref->unref(string->u.view.owner_ref);
  }
  TF_TString_Init(string);
}

/* Not part of the API. Sets the size of a small or large string that has the room. */
static inline char* rnl_tstring_set_size_(TF_TString* string, size_t size) {
  if (TF_TString_GetType(string) == TF_TSTR_LARGE) {
    string->u.large.size = size << 2 | TF_TSTR_LARGE;
    string->u.large.ptr[size] = '\0';
    return string->u.large.ptr;
  }
  string->u.smll.size = (uint8_t)(size << 2);
  string->u.smll.str[size] = '\0';
  return string->u.smll.str;
}

/* Not part of the API. Gives the string new storage with room for `room` bytes, holding `head`
 * and then `tail`. Either may lie in the old storage, which is released last. */
static inline bool rnl_tstring_rebuild_(TF_TString* string, size_t room, const char* head,
                                        size_t head_size, const char* tail, size_t tail_size) {
  TF_TString built;
  char* bytes;
  TF_TString_Init(&built);
  if (room > SIZE_MAX >> 2 || head_size > room || tail_size > room - head_size) return false;
  if (room > TF_TString_SmallCapacity) {
    built.u.large.size = TF_TSTR_LARGE;
    built.u.large.cap = room | 15; /* With the NUL, a multiple of 16. */
    built.u.large.ptr = (char*)malloc(built.u.large.cap + 1);
    if (!built.u.large.ptr) return false;
  }
  bytes = rnl_tstring_set_size_(&built, head_size + tail_size);
  if (head_size) memcpy(bytes, head, head_size);
  if (tail_size) memcpy(bytes + head_size, tail, tail_size);
  TF_TString_Dealloc(string);
  *string = built;
  return true;
}

/* Returns the bytes for writing. Any beyond the old size have no value yet. */
static inline char* TF_TString_ResizeUninitialized(TF_TString* string, size_t size) {
  size_t old_size = TF_TString_GetSize(string);
  bool stays = size <= TF_TString_SmallCapacity ? TF_TString_GetType(string) == TF_TSTR_SMALL
                                                : size <= TF_TString_GetCapacity(string);
  if (!stays && !rnl_tstring_rebuild_(string, size, TF_TString_GetDataPointer(string),
                                      old_size < size ? old_size : size, "", 0)) {
    return NULL;
  }
  return rnl_tstring_set_size_(string, size);
}

/* Returns the bytes for writing. Any beyond the old size are set to `fill`. */
static inline char* TF_TString_Resize(TF_TString* string, size_t size, char fill) {
  size_t old_size = TF_TString_GetSize(string);
  char* bytes = TF_TString_ResizeUninitialized(string, size);
  if (bytes && size > old_size) memset(bytes + old_size, fill, size - old_size);
  return bytes;
}

/* Returns the bytes for writing. A read-only string first gets a copy of its own. */
static inline char* TF_TString_GetMutableDataPointer(TF_TString* string) {
  if (TF_TString_GetType(string) == TF_TSTR_LARGE) return string->u.large.ptr;
  return TF_TString_ResizeUninitialized(string, TF_TString_GetSize(string));
}

/* Makes room for `capacity` bytes, if they would not fit inside the struct. */
static inline void TF_TString_Reserve(TF_TString* string, size_t capacity) {
  size_t size = TF_TString_GetSize(string);
  if (capacity <= TF_TString_SmallCapacity || capacity <= TF_TString_GetCapacity(string)) return;
  rnl_tstring_rebuild_(string, capacity > size ? capacity : size,
                       TF_TString_GetDataPointer(string), size, "", 0);
}

/* Like TF_TString_Reserve, but at least doubles a capacity that has to grow. */
static inline void TF_TString_ReserveAmortized(TF_TString* string, size_t capacity) {
  size_t old = TF_TString_GetCapacity(string);
  if (capacity > old) TF_TString_Reserve(string, capacity / 2 < old ? old * 2 : capacity);
}

/* Gives the string its own copy of the bytes. */
static inline void TF_TString_Copy(TF_TString* string, const char* data, size_t size) {
  rnl_tstring_rebuild_(string, size, data, size, "", 0);
}

static inline void TF_TString_AppendN(TF_TString* string, const char* data, size_t size) {
  size_t old_size = TF_TString_GetSize(string), capacity = TF_TString_GetCapacity(string);
  size_t total = old_size + size;
  if (size == 0 || total < size) return;
  if (total <= capacity) {
    memmove(TF_TString_GetMutableDataPointer(string) + old_size, data, size);
    rnl_tstring_set_size_(string, total);
  } else {
    rnl_tstring_rebuild_(string, total / 2 < capacity ? capacity * 2 : total,
                         TF_TString_GetDataPointer(string), old_size, data, size);
  }
}

static inline void TF_TString_Append(TF_TString* string, const TF_TString* tail) {
  TF_TString_AppendN(string, TF_TString_GetDataPointer(tail), TF_TString_GetSize(tail));
}

/* Points the string at bytes that `owner` keeps alive, and takes a reference to it. */
static inline void TF_TString_AssignViewWithOwner(TF_TString* string, const char* data,
                                                  size_t size, TStringOwnerCApi* owner) {
  if (owner) owner->ref(owner);
  TF_TString_Dealloc(string);
  string->u.view.size = size << 2 | TF_TSTR_VIEW;
  string->u.view.ptr = data;
  string->u.view.owner_ref = owner;
}

/* Points the string at bytes that the caller keeps alive. */
static inline void TF_TString_AssignView(TF_TString* string, const char* data, size_t size) {
  TF_TString_AssignViewWithOwner(string, data, size, NULL);
}

/* Copies the bytes if `from` owns them, and otherwise makes another view of them. */
static inline void TF_TString_Assign(TF_TString* string, const TF_TString* from) {
  TF_TString_Type kind = TF_TString_GetType(from);
  const char* data = TF_TString_GetDataPointer(from);
  size_t size = TF_TString_GetSize(from);
  if (string == from) return;
  if (kind == TF_TSTR_SMALL || kind == TF_TSTR_LARGE) {
    TF_TString_Copy(string, data, size);
  } else {
    TStringOwnerCApi* owner = kind == TF_TSTR_VIEW ? from->u.view.owner_ref : NULL;
    TF_TString_AssignViewWithOwner(string, data, size, owner);
  }
}

/* Like TF_TString_Assign, but a large string or a view is taken from `from`, leaving it empty. */
static inline void TF_TString_Move(TF_TString* string, TF_TString* from) {
  TF_TString_Type kind = TF_TString_GetType(from);
  if (kind == TF_TSTR_SMALL || kind == TF_TSTR_OFFSET) {
    TF_TString_Assign(string, from);
  } else if (string != from) {
    TF_TString_Dealloc(string);
    *string = *from;
    TF_TString_Init(from);
  }
}

#ifdef __cplusplus
}
#endif

#endif /* RUNNEL_TENSORFLOW_CORE_PLATFORM_CTSTRING_H_ */
