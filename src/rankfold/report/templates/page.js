const { src, text } = document.getElementById("library");
if (!src) {
  const packed = Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const library = document.createElement("script");
  library.text = await new Response(unpacked).text();
  document.head.append(library);
}

const template = { layout: JSON.parse(document.getElementById("theme").text) };
const config = {
  responsive: true,
  displaylogo: false,
  typesetMath: false, // a $ in a name is a dollar
  // Named one by one, so that no button can send a chart anywhere.
  modeBarButtons: [["toImage", "resetScale2d"]],
};
const plots = document.querySelectorAll(".plot");
for (const plot of plots) {
  const { data, layout } = JSON.parse(plot.nextElementSibling.text);
  await Plotly.newPlot(plot, data, { ...layout, template }, config);
  // On paper a figure keeps its layout and is scaled to the column.
  plot.on("plotly_afterplot", () => makeScalable(plot));
  makeScalable(plot);
  await new Promise((resume) => setTimeout(resume)); // the first figures show while the rest draw
}
document.body.dataset.drawn = plots.length;

function makeScalable(plot) {
  for (const layer of plot.querySelectorAll(".main-svg")) {
    const [width, height] = ["width", "height"].map((name) => layer.getAttribute(name));
    layer.setAttribute("viewBox", `0 0 ${width} ${height}`);
    plot.style.setProperty("--shape", `${width} / ${height}`);
  }
}
