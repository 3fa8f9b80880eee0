// Runners behind a real sshd and a real Slurm, which the tests start on 127.0.0.1 and stop again.
#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <cstdlib>
#include <list>

#include "base/files.h"
#include "measure/doubling.h"
#include "runner/probe.h"
#include "runner/process.h"
#include "runner/worker.h"

namespace tilesmith::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using enum Measurement::Status;

int free_port() {
  const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  check(bind(listener.number(), reinterpret_cast<sockaddr*>(&address), size) == 0, "a port is free");
  getsockname(listener.number(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

class Loopback : public ::testing::Test {
 protected:
  void require(std::initializer_list<const char*> programs) {
    for (const char* program : programs) {
      if (!fs::exists(program)) GTEST_SKIP() << program << " is not installed; see .ci/packages.txt";
    }
  }

  bool succeeds(const std::string& command) const {
    return std::system(in_folder(command + " >>log 2>&1").c_str()) == 0;
  }
  // It ends when its input closes, so it does not outlive even a test that is killed.
  void start_daemon(const std::string& command) {
    daemons_.emplace_front(in_folder(fmt::format("{{ {} >>log 2>&1 & read nothing; kill $!; wait; }}", command)));
  }
  std::string path(const std::string& name) const { return folder_.path() / name; }
  std::string log() const { return std::string(as_text(read_file(path("log")))); }

  // A crash and a hang must not cost the connection, nor leave anything behind.
  void expect_trials_work(const std::vector<std::string>& commands) const {
    PoolOptions options = with_mock_builder(commands);
    options.run_deadline = std::chrono::seconds(1);
    options.connect_deadline = std::chrono::seconds(60);
    const auto pool = start_workers(options);
    EXPECT_EQ(pool->target().name(), host_target().name());
    const BatchResult result = pool->measure(doubling_batch({"a", "crashes", "wrong", "hangs", "b"}), {});
    EXPECT_THAT(statuses_of(result.candidates), ElementsAre(Ok, Crashed, WrongAnswer, TimedOut, Ok)) << log();
    EXPECT_EQ(pool->runner_count(), std::ssize(commands));
  }

 private:
  std::string in_folder(const std::string& command) const {
    return fmt::format("cd {} && {}", shell_quoted(folder_.path().string()), command);
  }

  TemporaryFolder folder_;
  std::list<Process> daemons_;
};

TEST_F(Loopback, TrialsRunOverSsh) {
  require({"/usr/sbin/sshd", "/usr/bin/ssh"});
  if (IsSkipped()) return;
  if (getuid() == 0) fs::create_directories("/run/sshd");
  const int port = free_port();
  ASSERT_TRUE(succeeds("for key in host user stranger; do ssh-keygen -q -t ed25519 -N '' -f $key; done"));
  write_file(path("sshd_config"),
             fmt::format("ListenAddress 127.0.0.1:{}\nHostKey {}\nAuthorizedKeysFile {}\nPidFile none\nUsePAM no\n"
                         "StrictModes no\nPasswordAuthentication no\nPermitUserRC no\nSetEnv HOME={}\n",
                         port, path("host"), path("user.pub"), path("")));
  write_file(path("known"), fmt::format("[127.0.0.1]:{} {}", port, as_text(read_file(path("host.pub")))));
  start_daemon("/usr/sbin/sshd -D -e -f " + path("sshd_config"));
  const auto ssh = [&](const std::string& key, const std::string& command) {
    return fmt::format(
        "ssh -F none -o UserKnownHostsFile={} -o IdentitiesOnly=yes -o IdentityAgent=none -i {} -p {} 127.0.0.1 {}",
        path("known"), path(key), port, shell_quoted(command));
  };
  ASSERT_TRUE(eventually([&] { return succeeds(ssh("user", "true")); })) << log();

  const std::string runner = worker_program(kRunnerProgram);
  expect_trials_work({ssh("user", fmt::format("echo $$ >{}; exec {}", path("runner"), runner))});
  const pid_t remote = std::stoi(std::string(as_text(read_file(path("runner")))));
  EXPECT_TRUE(eventually([&] { return !is_running(remote); }));
  EXPECT_THAT([&] { probe_runner(ssh("stranger", runner)); }, ThrowsMessage<UserError>(HasSubstr("Permission denied")));
}

TEST_F(Loopback, TrialsRunAsSlurmTasks) {
  require({"/usr/sbin/munged", "/usr/sbin/slurmctld", "/usr/sbin/slurmd", "/usr/bin/srun"});
  if (IsSkipped()) return;
  if (getuid() != 0) GTEST_SKIP() << "slurmd needs root";
  write_file(path("slurm.conf"), fmt::format(R"(ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={1}
SlurmdPort={2}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={0}munge.sock
StateSaveLocation={0}state
SlurmdSpoolDir={0}spool
SlurmctldPidFile={0}slurmctld.pid
SlurmdPidFile={0}slurmd.pid
PlugStackConfig=/dev/null
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
ReturnToService=2
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=1000
PartitionName=main Nodes=localhost Default=YES MaxTime=INFINITE State=UP
)",
                                             path(""), free_port(), free_port()));
  setenv("SLURM_CONF", path("slurm.conf").c_str(), 1);
  ASSERT_TRUE(succeeds("chmod 755 . && mkdir state spool && /usr/sbin/mungekey -c -k munge.key")) << log();
  start_daemon(
      fmt::format("/usr/sbin/munged -F --origin=127.0.0.1 --socket={0}munge.sock --key-file={0}munge.key "
                  "--pid-file={0}munge.pid --log-file={0}munge.log --seed-file={0}munge.seed",
                  path("")));
  ASSERT_TRUE(eventually([&] { return succeeds("munge -n -S munge.sock"); })) << log();
  start_daemon("/usr/sbin/slurmctld -D -c");
  start_daemon("/usr/sbin/slurmd -D -N localhost");
  ASSERT_TRUE(eventually([&] { return succeeds("sinfo -h -o %t | grep -qx idle"); })) << log();

  expect_trials_work(slurm_runners(2, "--partition=main"));
  EXPECT_TRUE(eventually([&] { return succeeds("test -z \"$(squeue -h)\""); }));
  EXPECT_THAT([] { probe_runner(slurm_runners(1, "--partition=none")[0]); },
              ThrowsMessage<UserError>(HasSubstr("nvalid partition")));

  // As under sbatch --mem. The second step must start while the first is running.
  ASSERT_TRUE(succeeds("{ salloc --no-shell --ntasks=2 --mem=500 && squeue -h -o %i -t running >job; }")) << log();
  setenv("SLURM_JOB_ID", std::to_string(std::stoi(std::string(as_text(read_file(path("job")))))).c_str(), 1);
  setenv("SLURM_MEM_PER_NODE", "500", 1);
  for (const char* options : {"", "--mem-per-cpu=200"}) {
    Worker first({.command = slurm_runners(1, options)[0], .connect_seconds = 30});
    Worker second({.command = slurm_runners(1, options)[0], .connect_seconds = 30});
    EXPECT_NO_THROW(first.greet({})) << options;
    EXPECT_NO_THROW(second.greet({})) << options;
  }
  EXPECT_TRUE(succeeds("scancel $SLURM_JOB_ID"));
  unsetenv("SLURM_JOB_ID");
  unsetenv("SLURM_MEM_PER_NODE");
  EXPECT_THAT(slurm_runners(1, "")[0], ::testing::Not(HasSubstr("--mem")));
}

}  // namespace
}  // namespace tilesmith::testing
