#include "cli/command.h"

int main(int argc, char** argv) { return meltrun::cli::Main(argc, argv, MELTRUN_VERSION); }
