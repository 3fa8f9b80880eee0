#include "runner/runner_service.h"

int main(int argc, char** argv) { return tilesmith::runner_service().main(argc, argv); }
