/* TF_TString, through the inline functions and the library's. TensorFlow 2.22 passes these checks
 * too, with its own headers or with ours. */
#include "graph_def.h"

static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/* The header and the library must both read the string this way. */
static bool holds(const TF_TString* string, TF_TString_Type kind, const char* data, size_t size) {
  return TF_TString_GetType(string) == kind && TF_StringGetType(string) == kind &&
         TF_TString_GetSize(string) == size && TF_StringGetSize(string) == size &&
         TF_TString_GetCapacity(string) == TF_StringGetCapacity(string) &&
         TF_TString_GetDataPointer(string) == TF_StringGetDataPointer(string) &&
         !memcmp(TF_StringGetDataPointer(string), data, size);
}

static TF_TString_Type kind_for(size_t size) { return size <= 22 ? TF_TSTR_SMALL : TF_TSTR_LARGE; }

static void the_layout_is_tensorflows(void) {
  TF_TString string;
  size_t words[3];
  EXPECT(sizeof string == sizeof words);
  TF_TString_Init(&string);
  TF_TString_Copy(&string, letters, 3);
  EXPECT(!memcmp(&string, "\014abc", 5));
  TF_TString_Copy(&string, letters, 32);
  memcpy(words, &string, sizeof words);
  EXPECT(words[0] == (32 << 2 | 1) && words[1] == 47 && !memcmp((char*)words[2], letters, 32));
  TF_TString_AssignView(&string, letters, 9);
  memcpy(words, &string, sizeof words);
  EXPECT(words[0] == (9 << 2 | 3) && words[1] == (size_t)letters && words[2] == 0);
}

static void each_side_frees_the_others_copies(void) {
  TF_TString string;
  TF_StringInit(&string);
  for (size_t size = 0; size < sizeof letters; size++) {
    TF_StringCopy(&string, letters, size);
    EXPECT(holds(&string, kind_for(size), letters, size));
    EXPECT(TF_StringGetDataPointer(&string)[size] == '\0');
    TF_TString_Dealloc(&string);
    TF_TString_Copy(&string, letters, size);
    EXPECT(holds(&string, kind_for(size), letters, size));
    EXPECT(TF_StringGetDataPointer(&string)[size] == '\0');
    TF_StringDealloc(&string);
  }
}

static void appending_and_resizing_keep_the_bytes(void) {
  TF_TString string, tail;
  TF_TString_Init(&string);
  TF_TString_Init(&tail);
  for (size_t size = 1; size < sizeof letters; size++) {
    TF_StringAssignView(&tail, letters + size - 1, 1);
    TF_TString_Append(&string, &tail);
    EXPECT(holds(&string, kind_for(size), letters, size));
  }
  TF_TString_ResizeUninitialized(&string, 30);
  EXPECT(holds(&string, TF_TSTR_LARGE, letters, 30));
  TF_TString_Resize(&string, 2, '-');
  EXPECT_TEXT(TF_TString_Resize(&string, 4, '-'), "ab--");
  TF_TString_Reserve(&string, 100);
  EXPECT(holds(&string, TF_TSTR_LARGE, "ab--", 4) && TF_TString_GetCapacity(&string) == 111);
  TF_TString_ReserveAmortized(&string, 112);
  EXPECT(holds(&string, TF_TSTR_LARGE, "ab--", 4) && TF_TString_GetCapacity(&string) == 223);
  TF_TString_Dealloc(&string);
}

static int references;

static void add_reference(TStringOwnerCApi* owner) { ++*(int*)owner->obj; }

static bool drop_reference(TStringOwnerCApi* owner) { return --*(int*)owner->obj == 0; }

static void views_count_references_to_their_owner(void) {
  TStringOwnerCApi owner = {add_reference, drop_reference, &references};
  TF_TString first, second, third;
  TF_TString_Init(&first);
  TF_TString_Init(&second);
  TF_TString_Init(&third);
  TF_TString_AssignViewWithOwner(&first, letters, 30, &owner);
  TF_TString_Assign(&second, &first);
  TF_TString_Move(&third, &second);
  EXPECT(references == 2 && holds(&third, TF_TSTR_VIEW, letters, 30));
  EXPECT(holds(&second, TF_TSTR_SMALL, "", 0));
  EXPECT(TF_TString_GetMutableDataPointer(&third) != letters);
  EXPECT(references == 1 && holds(&third, TF_TSTR_LARGE, letters, 30));
  TF_StringDealloc(&first);
  TF_StringDealloc(&third);
  EXPECT(references == 0);
}

static void leave_alone(void* data, size_t length, void* argument) {
  (void)data, (void)length, (void)argument;
}

static void every_kind_passes_through_a_session(void) {
  const Node nodes[] = {{"x", "Placeholder", TF_STRING, {NULL}},
                        {"y", "Identity", TF_STRING, {"x"}}};
  static _Alignas(64) struct {
    TF_TString strings[4];
    char tail[5];
  } fed = {.tail = "tail"};
  TF_TString_Copy(&fed.strings[0], "a\0\xff", 3);
  TF_TString_Copy(&fed.strings[1], letters, 40);
  TF_TString_AssignView(&fed.strings[2], letters, 30);
  fed.strings[3].u.offset.size = 4 << 2 | TF_TSTR_OFFSET;
  fed.strings[3].u.offset.offset = sizeof(TF_TString);
  EXPECT(holds(&fed.strings[3], TF_TSTR_OFFSET, "tail", 4));

  TF_Graph* graph = graph_of(encode(nodes, COUNT(nodes)));
  TF_Session* session = new_session(graph);
  TF_Tensor* value = TF_NewTensor(TF_STRING, (int64_t[]){4}, 1, fed.strings, sizeof fed.strings,
                                  leave_alone, NULL);
  TF_Tensor* result = run(session, output_of(graph, "x", 0), value, output_of(graph, "y", 0));
  EXPECT_OK();
  EXPECT(TF_TensorByteSize(result) == sizeof fed.strings);
  for (size_t i = 0; i < COUNT(fed.strings); i++) {
    const TF_TString *got = (TF_TString*)TF_TensorData(result) + i, *want = &fed.strings[i];
    const char* data = TF_StringGetDataPointer(want);
    EXPECT(holds(got, TF_StringGetType(got), data, TF_StringGetSize(want)));
  }
  TF_DeleteTensor(result);
  TF_TString_Dealloc(&fed.strings[1]);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

int main(int argc, char** argv) {
  const Check checks[] = {
      CHECK(the_layout_is_tensorflows),
      CHECK(each_side_frees_the_others_copies),
      CHECK(appending_and_resizing_keep_the_bytes),
      CHECK(views_count_references_to_their_owner),
      CHECK(every_kind_passes_through_a_session),
  };
  return run_checks(argc, argv, checks, COUNT(checks));
}
