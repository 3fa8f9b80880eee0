// The worker's end of a connection: it answers requests from standard input on standard output.
//
// The work is done in a child process. When that crashes, overruns its deadline or retires, the parent says so and
// forks another, so a bad kernel costs no new ssh connection or place in a Slurm queue. Both end as soon as standard
// input closes, even in the middle of a request.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "runner/descriptor.h"
#include "runner/messages.h"

namespace tilesmith {

// This process and its machine.
message::Greeting local_greeting(const std::string& program);

class Service {
 public:
  // `unfit` says why this machine cannot do the work, if it cannot, and is then the answer to each Hello.
  explicit Service(message::Greeting greeting, const std::string& unfit = {});

  // An exception from `handler` refuses the request.
  template <typename Request, typename Handler>
  void on(Handler handler) {
    handlers_[Request::kKind] = [handler](ByteView payload) {
      return encode<typename Request::Answer>(handler(decode<Request>(payload)));
    };
  }

  // The whole of a worker's main(). No thread may have been started.
  int main(int argument_count, char** arguments) const;

 private:
  int supervise() const;
  int serve(const Descriptor& output) const;

  std::string program_;
  std::map<MessageKind, std::function<Bytes(ByteView)>> handlers_;
};

}  // namespace tilesmith
