const PAGE_OF_COLUMNS = 10;
const GLYPHS = {
  circle: "●", diamond: "◆", square: "■", "triangle-up": "▲",
  cross: "✚", x: "✖", star: "★", "triangle-down": "▼",
};
const touch = matchMedia("(pointer: coarse)").matches;
const narrow = matchMedia("(max-width: 600px)");
const template = { layout: JSON.parse(document.getElementById("theme").text) };
const config = {
  responsive: true,
  displaylogo: false,
  displayModeBar: touch ? false : "hover",
  typesetMath: false, // a $ in a name is a dollar
  // Named one by one, so that no button can send a chart anywhere.
  modeBarButtons: [["toImage", "resetScale2d"]],
};
const linked = [];

document.querySelectorAll("table.stacked").forEach(labelCells);
for (const card of document.querySelectorAll("#all-columns")) searchable(card, await contentOf(card));

const library = document.getElementById("library");
if (!library.src) document.head.append(make("script", await unpacked(library.text)));
document.body.classList.toggle("chartless", !window.Plotly);

const figures = document.querySelectorAll("figure:has(.plot)");
for (const figure of figures) {
  const content = await contentOf(figure);
  await (content.axes ? explore(figure, content) : draw(figure, content));
  if (window.Plotly) watch(figure);
  await new Promise((resume) => setTimeout(resume)); // the first figures show while the rest draw
}
for (const button of document.querySelectorAll("[data-zoom]")) {
  button.onclick = () => {
    const range = JSON.parse(button.dataset.zoom);
    for (const [plot, whole] of linked) Plotly.relayout(plot, { "xaxis.range": [...(range ?? whole)] });
    document.getElementById("along").scrollIntoView();
  };
}
document.body.dataset.drawn = figures.length;

function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

async function contentOf(element) {
  return JSON.parse(await unpacked(element.querySelector("script").text));
}

// A string among the children becomes text, never markup.
function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function row(tag, cells) {
  return make("tr", ...cells.map((cell) => make(tag, cell ?? "")));
}

// On a phone each row is a card, in which a cell repeats its heading.
function labelCells(table) {
  const [head, ...rows] = table.rows;
  for (const cell of rows.flatMap((each) => [...each.cells])) {
    const heading = head.cells[cell.cellIndex];
    cell.dataset.label = heading.textContent;
    if (heading.className) cell.className = heading.className;
  }
}

function searchable(card, { rows, orders }) {
  const [search, order, table, count, more] = ["input", "select", "table", "output", "button"].map(
    (tag) => card.querySelector(tag),
  );
  const names = rows.map(([name]) => name.toLowerCase());
  const roles = rows.map(([, role]) => role.toLowerCase());
  let shown;
  function show(most) {
    const wanted = search.value.trim().toLowerCase();
    const closeness = (at) => [names[at] === wanted, names[at].includes(wanted), roles[at].includes(wanted)].indexOf(true);
    const found = (orders[order.selectedIndex - 1] ?? [...rows.keys()])
      .filter((at) => closeness(at) >= 0)
      .sort((a, b) => closeness(a) - closeness(b));
    shown = Math.min(most, found.length);
    table.tBodies[0].replaceChildren(...found.slice(0, shown).map((at) => row("td", rows[at])));
    labelCells(table);
    count.value = found.length ? `Showing ${shown.toLocaleString("en")} of ${found.length.toLocaleString("en")}.` : "No column matches.";
    more.hidden = shown === found.length;
  }
  search.oninput = order.onchange = () => show(PAGE_OF_COLUMNS);
  more.onclick = () => show(4 * shown);
  show(PAGE_OF_COLUMNS);
}

function explore(figure, { rows, axes, colours, marker, palette, symbols }) {
  const menus = figure.querySelectorAll("select");
  const choices = [axes, axes, [...colours, ...axes]];
  menus.forEach((menu, at) => menu.append(...choices[at].map(({ name }) => new Option(name))));
  menus[1].selectedIndex = 1;
  function redraw() {
    const [x, y, colour] = choices.map((each, at) => each[menus[at].selectedIndex]);
    const cloud = (members, look, said) => ({
      x: members.map((at) => x.values[at]),
      y: members.map((at) => y.values[at]),
      mode: "markers",
      marker: { ...marker, ...look },
      hovertext: members.map((at) => `row ${rows[at].toLocaleString("en")}<br>${make("p", said(at)).innerHTML}`),
      hoverinfo: "text",
    });
    const colorbar = { orientation: "h", thickness: 8, len: 0.8, outlinewidth: 0, y: 1, nticks: 4, tickangle: 0 };
    const data = colour.groups
      ? colour.groups.map(([name, members], at) => ({
          name,
          zorder: -members.length, // or a large group would cover the small ones
          ...cloud(members, { color: palette[at], symbol: symbols[at] }, () => name),
        }))
      : [cloud([...rows.keys()], { color: colour.values, colorscale: "Viridis", colorbar }, (at) => `${colour.name}: ${colour.values[at] ?? "empty"}`)];
    return draw(figure, { data, layout: { xaxis: { title: { text: x.name } }, yaxis: { title: { text: y.name } } } });
  }
  menus.forEach((menu) => (menu.onchange = redraw));
  return redraw();
}

async function draw(figure, { data, layout }) {
  const [plot, details] = [".plot", "details"].map((part) => figure.querySelector(part));
  details.ontoggle = () => details.lastElementChild.replaceChildren(details.open ? valuesOf(data, layout) : "");
  details.ontoggle();
  if (!window.Plotly) return;
  figure.querySelector(".legend").replaceChildren(...legendOf(plot, data, layout));
  const { dragmode, nticks } = forScreen(layout);
  await Plotly.react(plot, data, { ...layout, template, dragmode, xaxis: { ...layout.xaxis, nticks } }, config);
}

// Where a finger scrolls the page, a drag must not zoom. Dates are too long for a phone's usual ticks.
function forScreen({ xaxis }) {
  const nticks = xaxis.type === "date" ? (narrow.matches ? 3 : 0) : xaxis.nticks;
  return { dragmode: touch || narrow.matches ? false : "zoom", nticks };
}

function legendOf(plot, data, { shapes = [] }) {
  function entry(tag, { name, marker, line, fillcolor, type }) {
    const solid = fillcolor || type === "bar";
    const swatch = make("i", solid || line ? "" : GLYPHS[marker.symbol ?? "circle"]);
    swatch.className = solid ? "area" : line ? `line ${line.dash ?? ""}` : "";
    swatch.style.color = fillcolor ?? (line ?? marker).color;
    swatch.ariaHidden = true;
    return make(tag, swatch, name);
  }
  const switches = data.flatMap((trace, at) => {
    if (!trace.name) return [];
    const button = entry("button", trace);
    button.ariaPressed = true;
    button.onclick = () => {
      const visible = button.ariaPressed === "false";
      button.ariaPressed = visible;
      Plotly.restyle(plot, { visible }, at);
    };
    return [button];
  });
  return [...switches, ...shapes.filter(({ name }) => name).map((shape) => entry("span", shape))];
}

function valuesOf(data, layout) {
  const [x, y] = ["xaxis", "yaxis"].map((axis) => layout[axis].title.text.replace(" (log)", ""));
  const [first] = data;
  if (first.z) {
    return make("table", row("th", [x, ...first.y]), ...first.x.map((place, at) => row("td", [place, ...first.z.map((line) => line[at])])));
  }
  const plain = (label = "") =>
    label.split("<br>").filter(Boolean).join("; ").replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
  const table = make("table", row("th", [x, y, "details"]));
  for (const trace of data.filter(({ hoverinfo }) => hoverinfo !== "skip")) {
    trace.x.forEach((place, at) => {
      const details = [trace.name, plain(trace.hovertext?.[at])].filter(Boolean).join("; ");
      table.append(row("td", [place, trace.y[at] ?? "no data", details]));
    });
  }
  return table;
}

function watch(figure) {
  const plot = figure.querySelector(".plot");
  // On paper a figure keeps its layout and is scaled to the column.
  plot.on("plotly_afterplot", () => makeScalable(plot));
  makeScalable(plot);
  narrow.addEventListener("change", () => {
    const { dragmode, nticks } = forScreen(plot.layout);
    Plotly.relayout(plot, { dragmode, "xaxis.nticks": nticks });
  });
  if (!figure.classList.contains("linked")) return;
  linked.push([plot, [...plot.layout.xaxis.range]]);
  plot.on("plotly_relayout", () => {
    const { range } = plot.layout.xaxis;
    for (const [other] of linked) {
      if (`${other.layout.xaxis.range}` !== `${range}`) Plotly.update(other, {}, { "xaxis.range": [...range] });
    }
  });
}

function makeScalable(plot) {
  for (const layer of plot.querySelectorAll(".main-svg")) {
    const [width, height] = ["width", "height"].map((name) => layer.getAttribute(name));
    layer.setAttribute("viewBox", `0 0 ${width} ${height}`);
    plot.style.setProperty("--shape", `${width} / ${height}`);
  }
}
