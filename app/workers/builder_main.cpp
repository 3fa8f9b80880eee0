#include "measure/builder_service.h"

int main(int argc, char** argv) { return tilesmith::builder_service().main(argc, argv); }
