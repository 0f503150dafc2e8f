// One case: its pictures, numbers, flags and mark.

let layers = null;
const pictureOf = (one, kind) => one.pictures[kind] && `./${one.folder}/${one.pictures[kind]}`;

function showCase(one) {
  byId("name").textContent = one.name;
  const badges = [element("span", { className: one.status }, one.status)];
  if (one.corrected) badges.push(element("span", {}, "corrected"));
  if (one.confidence != null) badges.push(`confidence ${fixed(one.confidence, 3)}`);
  byId("badges").replaceChildren(...badges);

  const flags = one.error ? [["error", one.error, true], ...one.flags] : one.flags;
  byId("flags").replaceChildren(...flags.map(([code, message, serious]) =>
    element("li", { className: serious ? "serious" : "" }, element("b", {}, code), " ", message)));
  byId("facts").replaceChildren(...one.facts.map(([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, value))));
  byId("other-z").hidden = !one.otherZ.length;
  byId("other-z").replaceChildren(new Option("Take z from…", ""), ...one.otherZ.map(([name, z]) => new Option(`${name}: ${z}`, z)));
  showNumbers(one);
  showPictures(one);
  showMark(one);
}

function showMark(one) {
  showDecision(one);
  byId("note").value = one.mark.note;
  byId("z").value = one.mark.z;
  byId("z-problem").hidden = true;
}

function showDecision({ mark }) {
  byId("accept").setAttribute("aria-pressed", mark.decision === "accepted");
  byId("reject").setAttribute("aria-pressed", mark.decision === "rejected");
}

function showNumbers(one) {
  const range = ({ area_cm2: area, area_low_cm2: low, area_high_cm2: high, lower_bound: isCut }) =>
    isCut ? `at least ${fixed(low ?? area, 1)}` : low == null ? "" : `${fixed(low, 1)} to ${fixed(high, 1)}`;
  const tissues = study.tissues.filter(({ name }) => Object.hasOwn(one.tissues, name));
  const rank = ({ name }) => (one.tissues[name].trust ?? 2) - (one.tissues[name].flags ? 3 : 0);
  tissues.sort((first, second) => rank(first) - rank(second));
  const columns = [
    ["Area, cm²", (numbers) => fixed(numbers.area_cm2, 1)],
    ["Range", range],
    ["Mean HU", (numbers) => fixed(numbers.mean_hu, 1)],
    ["cm²/m²", (numbers) => fixed(numbers.index, 1)],
    ["Volume, cm³", (numbers) => fixed(numbers.volume_cm3, 1)],
    ["Range", ({ volume_low_cm3: low, volume_high_cm3: high }) => low == null ? "" : `${fixed(low, 1)} to ${fixed(high, 1)}`],
    ["Estimated Dice", (numbers) => fixed(numbers.estimated_dice, 2)],
    ["Trust", (numbers) => fixed(numbers.trust, 3)],
    ["Flags", (numbers) => numbers.flags?.join(", ") ?? ""],
  ].filter(([, text]) => tissues.some(({ name }) => text(one.tissues[name])));
  const rows = tissues.map(({ name, title, colour }) => tableRow("td", [
    element("span", {}, element("i", { className: "swatch", style: `background: ${colour}` }), title),
    ...columns.map(([, text]) => text(one.tissues[name])),
  ]));
  byId("numbers").hidden = !rows.length;
  byId("numbers").replaceChildren(tableRow("th", ["Tissue", ...columns.map(([title]) => title)]), ...rows);
}

// Each picture is replaced, not pointed elsewhere, so that the last patient never shows while this one loads.
function showPictures(one) {
  for (const kind of ["level", "overlay"]) {
    const src = pictureOf(one, kind);
    Object.assign(byId(`${kind}-link`), { hidden: !src, href: src ?? "" });
    byId(kind).replaceWith(element("img", { id: kind, alt: byId(kind).alt, ...(src && { src }) }));
  }
  const src = pictureOf(one, "layers");
  byId("viewer").hidden = !src;
  byId("stage").classList.remove("zoomed");
  layers = src ? element("img", { onload: drawSlice, onerror: drawSlice, src }) : null;
  drawSlice();
}

// The picture holds three layers side by side: the image, the tissues and the borders.
function drawSlice() {
  const canvas = byId("slice"), context = canvas.getContext("2d"), ready = layers?.complete && layers.naturalWidth;
  const [width, height] = ready ? [layers.naturalWidth / 3, layers.naturalHeight] : [600, 400];
  Object.assign(canvas, { width, height });
  if (ready) {
    [true, byId("tissues-on").checked, byId("borders-on").checked].forEach((shown, place) => {
      if (shown) context.drawImage(layers, place * width, 0, width, height, 0, 0, width, height);
    });
  } else if (layers?.complete) {
    Object.assign(context, { fillStyle: "white", font: "16px sans-serif", textAlign: "center" });
    context.fillText("No picture. This page must stay beside the cases' folders.", width / 2, height / 2);
  }
}

function followPointer({ clientX, clientY }) {
  const { left, top } = byId("stage").getBoundingClientRect();
  byId("slice").style.transformOrigin = `${clientX - left}px ${clientY - top}px`;
}

byId("tissues-on").onchange = byId("borders-on").onchange = drawSlice;
byId("stage").onpointermove = followPointer;
byId("stage").onclick = () => byId("stage").classList.toggle("zoomed");
