import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default typescript.config(
  { ignores: ["build/", "dist/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ["examples/*.mts"], extends: typescript.configs.strict },
  {
    files: ["node/src/*.ts"],
    extends: typescript.configs.strictTypeChecked,
    languageOptions: { parserOptions: { projectService: true } },
  },
);
