// The command line, as values. resources/docs/commands.md describes each option.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "inspect/tensor_check.h"
#include "peers/peer.h"
#include "session/settings.h"
#include "tune/options.h"

namespace tilesmith::cli {

using Words = std::vector<std::string>;

struct GivenOption {
  std::string name;  // the long one: "--output"
  std::string value;
  bool takes_one = false;  // or else each use adds a value
};

struct Arguments {
  int (*command)(const Arguments&) = nullptr;  // returns the exit status
  Words words;                                 // the whole command, as typed
  std::vector<GivenOption> given;              // the options that have values, in the order in which they take effect
  Settings settings;
  bool json = false;
  bool quiet = false;

  // What to open. Bindings and tensors are NAME=VALUE, as typed.
  Words models;
  Words shapes;
  Words dims;
  Words typical;
  Words bounds;
  Words states;
  Words at;
  Words constants;
  Words start_at;
  Words stop_at;
  bool no_fuse = false;
  DType precision = DType::Float32;
  std::optional<int64_t> weight_budget;
  bool partial = false;

  Words inputs;
  Words expected;
  std::string data_folder;
  Tolerance tolerance;

  TuneOptions tuning;  // other commands read `seconds` and `seed` too
  std::string output;
  std::string name;
  bool all = false;
  bool formulas = false;
  bool strict = false;
  bool borrow = false;

  Words trials;
  std::string view;
  std::string loop;
  bool retime = false;
  bool history = false;
  PeerOptions peers;
  bool attribute = false;
  std::string try_edits;
  int64_t top = 5;

  Words files;
  std::string task;
  std::string node;
  std::string stored_model;
  std::optional<int> run;
};

// Throws a usage error. After --help or --version, which it prints, there is no command.
Arguments parse_arguments(int count, const char* const* words);

}  // namespace tilesmith::cli
