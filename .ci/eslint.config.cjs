module.exports = [
  require("@eslint/js").configs.recommended,
  { languageOptions: { sourceType: "script", globals: require("globals").browser } },
  { files: ["**/*.cjs"], languageOptions: { globals: require("globals").node } },
];
