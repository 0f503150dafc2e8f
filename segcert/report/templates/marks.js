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

const timeOf = (mark) => Date.parse(mark.at) || 0;

// A mark of this browser's never hides a newer one that the study has taken from another reader.
function loadMarks() {
  withStorage(() => {
    for (const one of study.cases) {
      const own = JSON.parse(localStorage.getItem(markKey(one)));
      if (own && (timeOf(own) > timeOf(one.taken) || (!one.taken.at && !own.at))) Object.assign(one.mark, own);
    }
  });
}

function saveMark(one, change) {
  // Whatever the two clocks say, a mark is newer than the one that it was made over.
  Object.assign(one.mark, change, { at: new Date(Math.max(Date.now(), timeOf(one.mark) + 1)).toISOString() });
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
  const inert = (value) => value.replace(/([;|\t\r\n][ "]*|,"*)(?='*[=+@-])/g, "$1'").replace(/^[=+\-@\t\r']/, "'$&");
  const text = (value) => `"${inert(value).replaceAll('"', '""')}"`;
  // A mark that was withdrawn needs its row too.
  const marked = study.cases.filter((one) => !isEmpty(one.mark) || !isEmpty(one.taken));
  if (!marked.length) return notify("There are no marks to export yet.");
  const lines = marked.map(({ name, id, mark }) =>
    [text(name), mark.decision, text(mark.note), mark.z, id, new Date(timeOf(mark)).toISOString()].join(","));
  const csv = ["\ufeffcase,decision,note,corrected_z_mm,result_id,marked_at", ...lines, ""].join("\r\n");
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  element("a", { href, download: "review.csv" }).click();
  notify(`The marks went to your downloads. Run the same segcert ${study.command} command again, with --review and that file.`);
}
