// The list of cases: filters, order, stepping and keys. Only the rows in sight exist, so any number is quick.

const ROW_PX = 28;
const PLACE_KEY = `segcert-place:${location.pathname}`;
const collator = new Intl.Collator(undefined, { numeric: true });
const firstTissue = measures.find((measure) => measure.tissue);
const orders = [
  { key: "trust", title: "Least trustworthy first", of: () => 0 },
  { key: "name", title: "Case", of: (one) => one.name },
  { key: "flags", title: "Most flags", of: (one) => -one.flags.length },
  { key: "mark", title: "Mark", of: (one) => one.mark.decision || null },
  ...measures,
];
const markText = (one) => one.mark.decision || (one.mark.z ? "new z" : one.mark.note ? "note" : "");
const columns = [
  { title: "Case", order: "name", text: (one) => one.name },
  { title: "Status", order: "trust", text: (one) => one.corrected ? "corrected" : one.status, coloured: true },
  { title: "Conf.", order: "confidence", text: (one) => fixed(one.confidence, 3) },
  { title: firstTissue?.tissue ?? "", order: firstTissue?.key, text: (one) => fixed(firstTissue?.of(one), 1) },
  { title: "Flags", order: "flags", text: (one) => one.flags.length || "" },
  { title: "Mark", order: "mark", text: markText, coloured: true },
];
let queue = [], current = null;

const isPressed = (id) => byId(id).getAttribute("aria-pressed") === "true";
const press = (id, pressed) => byId(id).setAttribute("aria-pressed", pressed);

// Marking a case does not filter again, so the list holds still while the reader works down it.
function rebuildQueue({ keep } = {}) {
  const [status, flag, mark] = ["status", "flag", "mark"].map((name) => byId(`${name}-filter`).value);
  const wanted = byId("search").value.trim().toLowerCase();
  const text = (one) => [one.name, one.error, one.mark.note, ...one.flags.map(([code, message]) => `${code} ${message}`),
    ...one.facts.map(([, value]) => value)].join("\n").toLowerCase();
  queue = study.cases.filter((one) => (!status || one.status === status)
    && (!flag || one.flags.some(([code]) => code === flag))
    && (!mark || (one.mark.decision || "unmarked") === mark)
    && (!wanted || text(one).includes(wanted)));

  const { of } = orders[byId("sort").selectedIndex], known = queue.filter((one) => of(one) != null);
  known.sort((a, b) => typeof of(a) === "string" ? collator.compare(of(a), of(b)) : of(a) - of(b));
  queue = (isPressed("reverse") ? known.reverse() : known).concat(queue.filter((one) => of(one) == null));
  byId("rows").style.height = `${queue.length * ROW_PX}px`;
  select(queue.includes(keep) ? keep : queue[0]);
  showView(isPressed("show-cohort"));
}

function drawRows() {
  const list = byId("list"), first = Math.max(0, Math.floor(list.scrollTop / ROW_PX) - 5);
  const rows = queue.slice(first, first + Math.ceil(list.clientHeight / ROW_PX) + 10).map((one, offset) => {
    const cells = columns.map(({ text, coloured }) => element("span", { className: coloured ? text(one) : "" }, text(one)));
    const style = `top: ${(first + offset) * ROW_PX}px`, onclick = () => openCase(one);
    return element("div", { className: "row", role: "option", ariaSelected: one === current, title: one.name, style, onclick }, ...cells);
  });
  byId("rows").replaceChildren(...rows);
}

function select(one) {
  current = one;
  const place = queue.indexOf(one), list = byId("list"), top = Math.max(place, 0) * ROW_PX;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_PX - list.clientHeight));
  byId("shown").textContent = `${one ? `Case ${place + 1} of ` : ""}${queue.length} shown; ${study.cases.length} in all`;
  byId("previous").disabled = place <= 0;
  byId("next").disabled = place >= queue.length - 1;
  drawRows();
  if (!one) return;
  showCase(one);
  withStorage(() => sessionStorage.setItem(PLACE_KEY, one.name));
}

function openCase(one) {
  select(one);
  showView(false);
}

function step(count) {
  if (current) openCase(queue[Math.min(Math.max(queue.indexOf(current) + count, 0), queue.length - 1)]);
}

function showView(cohort) {
  press("show-cohort", cohort);
  press("show-cases", !cohort);
  byId("cohort").hidden = !cohort || !current;
  byId("case").hidden = cohort || !current;
  byId("nothing").hidden = Boolean(current);
  if (cohort) showCohort(queue);
}

function showProgress() {
  const count = (decision) => study.cases.filter((one) => one.mark.decision === decision).length;
  byId("progress").textContent = `${count("accepted")} accepted, ${count("rejected")} rejected, ${count("")} unmarked`;
}

function mark(change) {
  if (byId("case").hidden) return;
  saveMark(current, change);
  showDecision(current);
  showProgress();
  drawRows();
}

function accept() {
  if (byId("case").hidden) return;
  mark({ decision: "accepted" });
  step(1);
}

function markZ() {
  const z = parseMillimetres(byId("z").value);
  byId("z-problem").hidden = z !== null || /^[+\-−]$/.test(byId("z").value);
  mark({ z: z ?? "" });
}

function sortBy(key) {
  if (!orders.some((order) => order.key === key)) return;
  press("reverse", byId("sort").value === key && !isPressed("reverse"));
  byId("sort").value = key;
  rebuildQueue();
}

const KEYS = {
  arrowright: () => step(1), arrowdown: () => step(1), j: () => step(1),
  arrowleft: () => step(-1), arrowup: () => step(-1), k: () => step(-1),
  home: () => step(-Infinity), end: () => step(Infinity),
  a: accept, r: () => mark({ decision: "rejected" }), u: () => mark({ decision: "" }),
  n: () => byId("note").focus(), z: () => byId("z").focus(), "/": () => byId("search").focus(),
  b: () => byId("borders-on").click(), t: () => byId("tissues-on").click(), c: () => showView(!isPressed("show-cohort")),
};

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input:not([type=checkbox]), select")) {
    if (key === "escape" || (key === "enter" && event.target.matches("input"))) event.target.blur();
  } else if (KEYS[key]) {
    event.preventDefault();
    // A key that is held down must not accept cases that nobody has seen.
    if (!(event.repeat && key === "a")) KEYS[key]();
  }
};

byId("sort").append(...orders.map(({ key, title }) => new Option(title, key)));
byId("flag-filter").append(...countFlags(study.cases).map(([code, count]) => new Option(`${code} (${count})`, code)));
byId("columns").append(...columns.map(({ title, order }) => element("button", { onclick: () => sortBy(order) }, title)));
for (const id of ["sort", "status-filter", "flag-filter", "mark-filter"]) {
  byId(id).onchange = () => { rebuildQueue(); byId(id).blur(); };
}
byId("search").oninput = () => rebuildQueue({ keep: current });
byId("reverse").onclick = () => { press("reverse", !isPressed("reverse")); rebuildQueue(); };
byId("list").onscroll = window.onresize = drawRows;
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("accept").onclick = accept;
byId("reject").onclick = KEYS.r;
byId("unmark").onclick = KEYS.u;
byId("note").oninput = () => mark({ note: byId("note").value });
byId("z").oninput = markZ;
byId("other-z").onchange = ({ target }) => { byId("z").value = target.value; markZ(); target.blur(); };
byId("export").onclick = exportMarks;
byId("show-cases").onclick = () => showView(false);
byId("show-cohort").onclick = () => showView(true);
byId("scatter-x").onchange = byId("scatter-y").onchange = () => scatter(queue);
byId("scatter").onclick = (event) => { if (pointAt(event)) openCase(pointAt(event)); };
window.onstorage = () => { loadMarks(); showProgress(); drawRows(); if (current) showMark(current); };

loadMarks();
showProgress();
withStorage(() => { const name = sessionStorage.getItem(PLACE_KEY); current = study.cases.find((one) => one.name === name); });
rebuildQueue({ keep: current });
