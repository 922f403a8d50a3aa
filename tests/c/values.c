/* Statuses, buffers and tensors. TensorFlow 2.22 passes these checks too. */
#include <errno.h>

#include "check.h"

static struct {
  int calls;
  void* data;
  size_t length;
} released;

static void release_buffer(void* data, size_t length) {
  released.calls++;
  released.data = data;
  released.length = length;
}

static void release_tensor(void* data, size_t length, void* argument) {
  EXPECT(argument == &released);
  release_buffer(data, length);
}

static _Alignas(64) float numbers[8] = {1, 2, 3, 4, 5, 6, 7, 8};

static TF_Tensor* borrow(float* data, int64_t count, size_t length) {
  return TF_NewTensor(TF_FLOAT, &count, 1, data, length, release_tensor, &released);
}

static void a_status_copies_its_message(void) {
  char message[] = "gone";
  TF_SetStatus(status, TF_NOT_FOUND, message);
  message[0] = 'd';
  TF_SetStatus(status, TF_DATA_LOSS, TF_Message(status));
  EXPECT_STATUS(TF_DATA_LOSS, "gone");
  TF_SetStatus(status, TF_OK, "dropped");
  EXPECT_TEXT(TF_Message(status), "");
}

static void errno_chooses_the_code(void) {
  TF_SetStatusFromIOError(status, ENOENT, "weights");
  EXPECT_STATUS(TF_NOT_FOUND, "weights; No such file or directory");
  TF_SetStatusFromIOError(status, ENOSPC, "weights");
  EXPECT_STATUS(TF_RESOURCE_EXHAUSTED, "weights");
  TF_SetStatusFromIOError(status, EIO, "weights");
  EXPECT_STATUS(TF_UNKNOWN, "weights");
}

static void append_payload(const char* key, const char* value, void* seen) {
  strcat(strcat(seen, key), value);
}

static void only_errors_carry_payloads(void) {
  char seen[32] = "";
  TF_SetPayload(status, "early", "0");
  TF_ForEachPayload(status, append_payload, seen);
  TF_SetStatus(status, TF_ABORTED, "stop");
  TF_SetPayload(status, "key", "1");
  TF_SetPayload(status, "key", "2");
  TF_ForEachPayload(status, append_payload, seen);
  TF_SetStatus(status, TF_ABORTED, "again");
  TF_ForEachPayload(status, append_payload, seen);
  EXPECT_TEXT(seen, "key2");
}

static void a_buffer_owns_what_it_has_a_deallocator_for(void) {
  char bytes[] = "a\0b";
  TF_Buffer *copy = TF_NewBufferFromString(bytes, 3), *lent = TF_NewBuffer();
  EXPECT(copy->data != bytes && TF_GetBuffer(copy).length == 3 && !memcmp(copy->data, bytes, 3));
  EXPECT(!lent->data && !lent->length && !lent->data_deallocator);
  *lent = (TF_Buffer){bytes, 3, release_buffer};
  TF_DeleteBuffer(lent);
  TF_DeleteBuffer(copy);
  EXPECT(released.calls == 1 && released.data == bytes && released.length == 3);
}

static void a_tensor_describes_itself(void) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_DOUBLE, (int64_t[]){2, 3}, 2, 64);
  EXPECT(TF_TensorType(tensor) == TF_DOUBLE && TF_TensorElementCount(tensor) == 6);
  EXPECT(TF_NumDims(tensor) == 2 && TF_Dim(tensor, 0) == 2 && TF_Dim(tensor, 1) == 3);
  EXPECT(TF_TensorByteSize(tensor) == 64 && TF_TensorIsAligned(tensor));
  EXPECT((uintptr_t)TF_TensorData(tensor) % TF_TensorDefaultAlignment() == 0);
  memset(TF_TensorData(tensor), 1, 64);
  TF_SetShape(tensor, (int64_t[]){6}, 1);
  EXPECT(TF_NumDims(tensor) == 1 && TF_Dim(tensor, 0) == 6);
  TF_DeleteTensor(tensor);
  EXPECT(TF_DataTypeSize(TF_COMPLEX128) == 16 && TF_DataTypeSize(TF_STRING) == 0);
}

static void aligned_memory_is_used_in_place(void) {
  TF_Tensor* tensor = borrow(numbers, 4, 20);
  EXPECT(TF_TensorData(tensor) == numbers && !TF_TensorMaybeMove(tensor) && !released.calls);
  TF_DeleteTensor(tensor);
  EXPECT(released.calls == 1 && released.data == numbers && released.length == 20);
}

static void misaligned_memory_is_copied(void) {
  TF_Tensor* tensor = borrow(numbers + 1, 4, 16);
  EXPECT(released.calls == 1 && released.data == numbers + 1 && TF_TensorIsAligned(tensor));
  numbers[4] = 0;
  EXPECT(((float*)TF_TensorData(tensor))[3] == 5 && TF_TensorMaybeMove(tensor) == tensor);
  TF_DeleteTensor(tensor);
  EXPECT(released.calls == 1);
}

static void short_memory_is_refused_and_released(void) {
  EXPECT(!borrow(numbers, 5, 16) && released.calls == 1);
  EXPECT(!borrow(numbers + 1, 5, 16) && released.calls == 2);
}

static void a_bitcast_shares_memory(void) {
  TF_Tensor *from = borrow(numbers, 2, 8), *to = TF_AllocateTensor(TF_INT8, NULL, 0, 1);
  TF_TensorBitcastFrom(from, TF_UINT16, to, (int64_t[]){2, 2}, 2, status);
  EXPECT_OK();
  TF_TensorBitcastFrom(from, TF_UINT16, to, (int64_t[]){3}, 1, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "");
  TF_TensorBitcastFrom(from, TF_STRING, to, NULL, 0, status);
  EXPECT_STATUS(TF_INVALID_ARGUMENT, "");
  TF_DeleteTensor(from);
  EXPECT(TF_TensorType(to) == TF_UINT16 && TF_NumDims(to) == 2 && TF_TensorData(to) == numbers);
  EXPECT(released.calls == 0);
  TF_DeleteTensor(to);
  EXPECT(released.calls == 1);
}

static void shared_memory_cannot_be_moved(void) {
  TF_Tensor* first = TF_AllocateTensor(TF_FLOAT, NULL, 0, 4);
  TF_Tensor* second = TF_AllocateTensor(TF_INT32, NULL, 0, 4);
  TF_TensorBitcastFrom(first, TF_INT32, second, NULL, 0, status);
  EXPECT(!TF_TensorMaybeMove(first));
  TF_DeleteTensor(second);
  EXPECT(TF_TensorMaybeMove(first) == first);
  TF_DeleteTensor(first);
}

int main(int argc, char** argv) {
  const Check checks[] = {
      CHECK(a_status_copies_its_message),
      CHECK(errno_chooses_the_code),
      CHECK(only_errors_carry_payloads),
      CHECK(a_buffer_owns_what_it_has_a_deallocator_for),
      CHECK(a_tensor_describes_itself),
      CHECK(aligned_memory_is_used_in_place),
      CHECK(misaligned_memory_is_copied),
      CHECK(short_memory_is_refused_and_released),
      CHECK(a_bitcast_shares_memory),
      CHECK(shared_memory_cannot_be_moved),
  };
  return run_checks(argc, argv, checks, COUNT(checks));
}
