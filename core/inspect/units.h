// Quantities for people to read: three significant digits and a unit, whatever the locale.
#pragma once

#include <string>
#include <vector>

namespace tilesmith {

std::string time_text(double ms);        // "412 us", "19.8 ms", "1.20 s"
std::string bytes_text(double bytes);    // "48.0 KiB"
std::string flops_text(double flops);    // "231 MFLOP"
std::string clock_text(double seconds);  // "1:05", "2:00:00"
// "5 from 410 us to 431 us, median 412 us". There is at least one.
std::string samples_text(std::vector<double> samples_ms);

inline double gflops_per_second(double flops, double ms) { return ms > 0 ? flops / ms / 1e6 : 0; }

}  // namespace tilesmith
