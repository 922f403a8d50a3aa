/* Reductions, where TensorFlow needs more setting up or fails for good. */
#include "check_collectives.h"

static void* run_member(void* argument) {
  Member* m = argument;
  s = TF_NewStatus();
  for (int round = 0; round < 5; round++) TENSOR(run(m->sess, m->x, f32("2", m->cpu ? "10 20" : "1 2"), m->y), "2", "11 22");
  return NULL;
}

CHECK(members_meet_across_runs_on_several_threads) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = fed(g), first = sum(g, x, 0, 1), second = sum(g, x, 1, 1);
  TF_Session* sess = SESSION(g, THREE_CPUS);
  on_two_threads(run_member, (Member[]){{sess, NULL, x, first, 0}, {sess, NULL, x, second, 1}});
}

CHECK(members_that_disagree_fail_and_the_session_goes_on) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x", TF_FLOAT, NULL), first = sum(g, x, 0, 1), second = sum(g, pair(g, "1 2"), 1, 1);
  TF_Output both = op2(g, "AddV2", "both", first, second);
  TF_Session* sess = SESSION(g, THREE_CPUS);
  EXPECT(!run(sess, x, f32("1", "1"), both));
  ERROR(TF_INVALID_ARGUMENT, "one type and shape");
  TENSOR(run(sess, x, f32("2", "1 1"), both), "2", "4 6");
}

CHECK(absent_member_is_a_timeout) {
  TF_Graph* g = TF_NewGraph();
  TF_Output alone = sum(g, pair(g, "1 2"), 0, 1);
  /* operation_timeout_in_ms: 50 */
  EXPECT(!fetch(SESSION(g, THREE_CPUS "\x58\x32"), alone));
  ERROR(TF_DEADLINE_EXCEEDED, "time");
}
