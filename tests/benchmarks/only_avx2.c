/* Preloaded into a peer's process, this makes the CPU seem to have AVX2 and no more. No setting holds ONNX Runtime to
 * that, nor OpenVINO's matrix products. Linux makes each CPUID instruction fault, and the handler answers in its place.
 * engines.py compiles it. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#endif
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { kExtendedFeatures = 7 };

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int number, siginfo_t* info, void* context) {
  static const unsigned char kCpuid[] = {0x0f, 0xa2};
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  const void* instruction = (const void*)registers[REG_RIP]; /* NOLINT(performance-no-int-to-ptr) */
  if (info->si_code != SI_KERNEL || memcmp(instruction, kCpuid, sizeof kCpuid) != 0) {
    signal(number, SIG_DFL); /* a real fault, which now happens again */
    return;
  }
  const unsigned leaf = (unsigned)registers[REG_RAX], part = (unsigned)registers[REG_RCX];
  unsigned a = 0, b = 0, c = 0, d = 0;
  allow_cpuid(1);
  __cpuid_count(leaf, part, a, b, c, d);
  allow_cpuid(0);
  if (leaf == kExtendedFeatures && part == 0) {
    b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
    c &= ~(bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG | bit_AVX512VPOPCNTDQ);
    d = 0; /* AMX and AVX-512's half floats */
  } else if (leaf == kExtendedFeatures) {
    a = b = c = d = 0; /* AVX-VNNI, bfloat16 and AVX10 */
  }
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += sizeof kCpuid;
}

__attribute__((constructor)) static void start(void) {
  const struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
  if (sigaction(SIGSEGV, &action, NULL) == 0 && allow_cpuid(0) == 0) return;
  perror("this machine cannot hide its instructions");
  _Exit(EXIT_FAILURE);
}
