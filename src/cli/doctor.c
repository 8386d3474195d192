#include "cli/cli.h"
int cli_doctor(int argc, char **argv) { return argc && argv; }
