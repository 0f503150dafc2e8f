// The reader's marks. Each belongs to one result, so a case that is redone starts unmarked.

// `mark` starts as `taken`, the mark that the study has already taken back.
for (const one of study.cases) one.mark = { ...one.taken };

// A failed case has no result to tell it from its namesake in another study, so the page's address does that.
// The z keeps an old correction from returning when a later one leads back to the first result.
const markKey = (one) => `segcert-mark:${JSON.stringify([one.name, one.id || location.pathname, one.taken.z])}`;
const isEmpty = (mark) => !(mark.decision || mark.note || mark.z);

function withStorage(action) {
  try {
    action();
  } catch {
    notify("This browser will not keep your marks. Export them before you close or reload the page.");
  }
}

function loadMarks() {
  withStorage(() => {
    for (const one of study.cases) Object.assign(one.mark, JSON.parse(localStorage.getItem(markKey(one))));
  });
}

function saveMark(one, change) {
  Object.assign(one.mark, change);
  withStorage(() => localStorage.setItem(markKey(one), JSON.stringify(one.mark)));
}

// Gives "" for nothing, and null for what is not a number.
function parseMillimetres(typed) {
  const text = typed.replace(/mm\s*$/i, "").trim().replace("−", "-").replace(",", ".");
  if (!text) return "";
  return /^[+-]?(\d{1,5}\.?\d*|\.\d+)$/.test(text) ? String(Number(text)) : null;
}

function exportMarks() {
  // The apostrophe keeps a spreadsheet from running the text as a formula.
  const text = (value) => `"${value.replace(/^[=+\-@\t\r']/, "'$&").replaceAll('"', '""')}"`;
  // A mark that was withdrawn needs its row too.
  const marked = study.cases.filter((one) => !isEmpty(one.mark) || !isEmpty(one.taken));
  if (!marked.length) return notify("There are no marks to export yet.");
  const lines = marked.map(({ name, id, mark }) => [text(name), mark.decision, text(mark.note), mark.z, id].join(","));
  const csv = ["\ufeffcase,decision,note,corrected_z_mm,result_id", ...lines, ""].join("\r\n");
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  element("a", { href, download: "review.csv" }).click();
  notify("The marks went to your downloads. Run the same segcert infer command again, with --review and that file.");
}
