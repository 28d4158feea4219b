// Preloaded into a command, so that it starts as many worker threads on any machine.
require("node:os").availableParallelism = () => 4;
require("node:module").syncBuiltinESMExports();
