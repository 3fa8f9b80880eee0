#include "runtime/walk.h"

#include "runtime/cpu.h"
#include "runtime/status.h"

static int refuse(ts_instance* self, int64_t status, int64_t text) {
  ts_note_refusal(self, ts_export_texts + text);
  return (int)status;
}

static int enter_block(ts_instance* self, const ts_block* block) {
  ts_evaluate(block->first_formula, block->end_formula, self->slots);
  for (int64_t position = block->first_condition; position < block->end_condition; ++position) {
    const ts_condition* condition = &ts_export_conditions[position];
    if (ts_value(condition->holds, self->slots) == 0) return refuse(self, condition->status, condition->text);
  }
  ts_lay_out_block(self, block);
  self->calls_done = 0;
  return TS_OK;
}

static int read_variable(ts_instance* self, const ts_block* block) {
  const int64_t value = *(const int64_t*)self->args[block->first_place];
  const ts_condition* ends = &ts_export_conditions[block->end_condition];
  if (value < ends[0].holds.constant) return refuse(self, ends[0].status, ends[0].text);
  if (value > ends[1].holds.constant) return refuse(self, ends[1].status, ends[1].text);
  self->slots[TS_FIRST_VARIABLE + block->target] = value;
  return TS_OK;
}

static void set_variables(ts_instance* self, const ts_block* block) {
  const ts_size* sizes = &ts_export_sizes[block->first_size];
  const int64_t count = (block->end_size - block->first_size) / 2;
  int64_t values[count + 1];
  for (int64_t i = 0; i < count; ++i) values[i] = ts_value(sizes[2 * i + 1], self->slots);
  for (int64_t i = 0; i < count; ++i) self->slots[TS_FIRST_VARIABLE + sizes[2 * i].constant] = values[i];
}

static void call_routine(ts_instance* self, const ts_block* block) {
  int64_t sizes[TS_MOST_ROUTINE_SIZES];
  for (int64_t i = 0; i < block->end_size - block->first_size; ++i) {
    sizes[i] = ts_value(ts_export_sizes[block->first_size + i], self->slots);
  }
  const uint64_t mode = ts_enter_kernel_mode();
  ts_keep_subnormals(true);
  ts_run_routine((ts_routine)block->target, self->args + block->first_place, sizes, &self->random_in_run);
  ts_restore_mode(mode);
}

static int leave_block(ts_instance* self, const ts_block* block) {
  ++self->block;
  self->calls_done = -1;
  switch (block->ending) {
    case TS_READ: return read_variable(self, block);
    case TS_SET: set_variables(self, block); break;
    case TS_JUMP:
      if (ts_value(ts_export_sizes[block->first_size], self->slots) == 0) self->block = block->target;
      break;
    case TS_ROUTINE: call_routine(self, block); break;
    default: break;
  }
  return TS_OK;
}

void ts_start_walk(ts_instance* self) {
  int64_t* inner = self->slots + TS_FIRST_VARIABLE + ts_export_plan.variable_count;
  for (int64_t number = 0; number < ts_export_plan.inner_count; ++number) inner[number] = 0;
  self->block = self->chosen->first_block;
  self->calls_done = -1;
  self->random_in_run = self->random;
}

int ts_walk(ts_instance* self, const void* const* inputs, void* const* outputs, int64_t end_call, ts_work work,
            void* context) {
  int status = TS_OK;
  while (status == TS_OK && self->block < self->chosen->end_block) {
    const ts_block* block = &ts_export_blocks[self->block];
    if (self->calls_done < 0) status = enter_block(self, block);
    if (status == TS_OK) status = ts_bind_tensors(self, inputs, outputs);
    if (status != TS_OK) break;
    const int64_t end = block->end_call <= end_call ? self->active_count : ts_active_before(self, end_call);
    if (end > self->calls_done) {
      status = work(self, self->calls_done, end, context);
      self->calls_done = end;
    }
    if (block->end_call >= end_call) break;
    if (status == TS_OK) status = leave_block(self, block);
  }
  if (status != TS_OK) self->block = self->chosen->end_block;
  return status;
}
