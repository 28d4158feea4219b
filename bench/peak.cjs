// Preloaded into a measured process, which then reports its peak memory and its processor time on file descriptor 3.
const fs = require("node:fs");

if (require("node:worker_threads").isMainThread) {
  process.on("exit", () => {
    // On Linux, maxRSS would also count the parent's memory at the time of the fork.
    const status = fs.existsSync("/proc/self/status") ? fs.readFileSync("/proc/self/status", "utf8") : "";
    const peakBytes = 1024 * Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? process.resourceUsage().maxRSS);
    const { user, system } = process.cpuUsage();
    fs.writeSync(3, JSON.stringify({ peakBytes, cpuSeconds: (user + system) / 1e6 }));
  });
}
