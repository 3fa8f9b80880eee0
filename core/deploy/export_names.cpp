#include "deploy/export_names.h"

#include <algorithm>

#include "base/error.h"
#include "deploy/export.h"

namespace tilesmith {
namespace {

constexpr size_t kMaxNameLength = 100;

// Each word of a list is followed by a space.

// Files with these names would stand in for libraries that every program links, for the headers that the example
// includes, or for NumPy.
constexpr std::string_view kSystemFiles = "c m gcc gcc_eh gcc_s pthread stdio stdlib time features numpy ";

// The C library has NAME_create or NAME_destroy.
constexpr std::string_view kSystemPrefixes =
    "argz cnd epoll memfd mtx posix_spawn_file_actions posix_spawnattr pthread_attr pthread_barrier "
    "pthread_barrierattr pthread_cond pthread_condattr pthread_key pthread_mutex pthread_mutexattr pthread_rwlock "
    "pthread_rwlockattr pthread_spin sem thrd timer timerfd tss ";

constexpr std::string_view kSystemHeaders =
    "aio aliases alloca ar argp argz assert byteswap complex cpio cpuid ctype dirent dlfcn elf endian envz err "
    "errno error execinfo fcntl fenv float fmtmsg fnmatch fstab fts ftw getopt glob grp iconv ifaddrs immintrin "
    "inttypes iso646 langinfo libgen libintl limits link locale malloc math memory mntent monetary mqueue netdb "
    "nl_types obstack omp paths poll printf pty pwd regex resolv sched search semaphore setjmp shadow signal spawn "
    "stdalign stdarg stdatomic stdbit stdbool stddef stdint stdnoreturn string strings syscall sysexits syslog tar "
    "termios tgmath threads uchar ucontext ulimit unistd unwind utime utmp utmpx values wait wchar wctype wordexp ";

constexpr std::string_view kPythonKeywords =
    "False None True and as assert async await break class continue def del elif else except finally for from "
    "global if import in is lambda nonlocal not or pass raise return try while with yield ";

// Either Python finds its own first, or the export's is found by all who ask for Python's. Left out are the few, such
// as `test` and `wave`, that no other module needs.
constexpr std::string_view kPythonModules =
    "__future__ __init__ __main__ _collections_abc _frozen_importlib _posixsubprocess _sre _thread abc aifc "
    "annotationlib argparse array ast asynchat asyncio asyncore atexit audioop base64 bdb binascii bisect builtins "
    "bz2 cProfile calendar cgi cgitb cmath cmd code codecs codeop collections colorsys compileall compression "
    "concurrent configparser contextlib contextvars copy copyreg crypt csv ctypes curses dataclasses datetime dbm "
    "decimal difflib dis distutils doctest email encodings ensurepip enum errno faulthandler fcntl filecmp "
    "fileinput fnmatch fractions ftplib functools gc genericpath getopt getpass gettext glob graphlib grp gzip "
    "hashlib heapq hmac html http imaplib imghdr imp importlib inspect io ipaddress itertools json keyword lib2to3 "
    "linecache locale logging lzma mailbox mailcap marshal math mimetypes mmap modulefinder msilib msvcrt "
    "multiprocessing netrc nis nntplib nt ntpath nturl2path numbers numpy opcode operator optparse os ossaudiodev "
    "pathlib pdb pickle pickletools pipes pkgutil platform plistlib poplib posix posixpath pprint profile pstats "
    "pty pwd py_compile pyclbr pydoc pydoc_data pyexpat queue quopri random re readline reprlib resource "
    "rlcompleter runpy sched secrets select selectors shelve shlex shutil signal site sitecustomize smtpd smtplib "
    "sndhdr socket socketserver spwd sqlite3 sre_compile sre_constants sre_parse ssl stat statistics string "
    "stringprep struct subprocess sunau symtable sys sysconfig syslog tabnanny tarfile telnetlib tempfile termios "
    "textwrap threading time timeit tkinter token tokenize tomllib trace traceback tracemalloc tty types typing "
    "unicodedata unittest urllib usercustomize uu uuid venv warnings weakref webbrowser winreg winsound wsgiref "
    "xdrlib xml xmlrpc zipapp zipfile zipimport zlib zoneinfo ";

bool lists(std::string_view list, std::string_view name) {
  return fmt::format(" {}", list).find(fmt::format(" {} ", name)) != std::string::npos;
}

bool is_letter(char letter) { return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'); }
bool is_letter_or_digit(char letter) { return is_letter(letter) || (letter >= '0' && letter <= '9'); }

bool is_taken_in_python(std::string_view name) {
  // Many modules have a compiled part, such as _json.
  const bool is_compiled_part = name.starts_with('_') && lists(kPythonModules, name.substr(1));
  return lists(kPythonKeywords, name) || lists(kPythonModules, name) || is_compiled_part;
}

std::string fault_of(std::string_view name) {
  const bool is_identifier = (is_letter(name.front()) || name.front() == '_') &&
                             std::ranges::all_of(name, [](char one) { return is_letter_or_digit(one) || one == '_'; });
  if (!is_identifier || name.size() > kMaxNameLength) {
    return fmt::format("is not a C identifier of at most {} characters", kMaxNameLength);
  }
  if (lists(kSystemFiles, name)) return "would hide a system library or header";
  if (lists(kSystemPrefixes, name)) return fmt::format("would hide the C library's {0}_create or {0}_destroy", name);
  return {};
}

}  // namespace

void check_export_name(const std::string& name) {
  const std::string fault = fault_of(name);
  if (fault.empty()) return;
  throw UserError(fmt::format("the name '{}' {}; try '{}'", name, fault, default_export_name(name)),
                  UserError::Kind::Usage);
}

std::string python_module_name(const std::string& name) { return is_taken_in_python(name) ? "model_" + name : name; }

bool hides_system_header(std::string_view name) { return lists(kSystemHeaders, name); }

std::string default_export_name(std::string_view text) {
  std::string name;
  for (const char letter : text) {
    if (is_letter_or_digit(letter)) {
      name += letter;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.empty() || !is_letter(name.front())) name.insert(0, "model_");
  name.resize(std::min(name.size(), kMaxNameLength));
  if (name.ends_with('_')) name.pop_back();
  return fault_of(name).empty() && !is_taken_in_python(name) ? name : "model_" + name;
}

}  // namespace tilesmith
