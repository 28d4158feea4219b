import { defineConfig } from "vitest/config";
import { interop } from "./vitest.config.js";

export default defineConfig({ test: interop });
