import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["assets/uplot"] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } } },
  { files: ["tests/*"], languageOptions: { globals: globals.node } },
];
