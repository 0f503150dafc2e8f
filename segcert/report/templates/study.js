// The cases, least trustworthy first, and the numbers by which they can be sorted and plotted.

const byId = (id) => document.getElementById(id);
const study = JSON.parse(byId("study").textContent);
const fixed = (value, digits) => value?.toFixed(digits) ?? "";

// Children that are strings become text nodes, so nothing from a header or a table is ever read as HTML.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const tableRow = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));

const TISSUE_FIELDS = [
  ["area_cm2", "area, cm²"], ["mean_hu", "mean HU"], ["index", "index, cm²/m²"], ["volume_cm3", "volume, cm³"],
  ["trust", "trust"],
];
const measures = [
  { key: "confidence", title: "Confidence", of: (one) => one.confidence },
  ...TISSUE_FIELDS.flatMap(([field, unit]) => study.tissues.map(({ name, title }) => ({
    key: `${name}.${field}`, title: `${title} ${unit}`, of: (one) => one.tissues[name]?.[field], tissue: title,
  }))),
].filter((measure) => study.cases.some((one) => measure.of(one) != null));

function notify(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: false });
}
