// What a reader could not read: labels that overlap, are cut off, or lie off the screen.
() => {
  const faults = [];
  const within = (inner, outer) =>
    inner.left >= outer.left - 1 && inner.right <= outer.right + 1 &&
    inner.top >= outer.top - 2 && inner.bottom <= outer.bottom + 2;
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
  for (const plot of document.querySelectorAll(".plot")) {
    const title = plot.parentElement.querySelector("h3").textContent;
    const labels = [...plot.querySelectorAll("svg text")]
      .map((label) => [label.textContent, label.getBoundingClientRect()])
      .filter(([text, box]) => text && box.width);
    labels.forEach(([text, box], at) => {
      if (!within(box, plot.getBoundingClientRect())) faults.push(`${title}: ${text} is cut off`);
      if (labels.slice(0, at).some(([, other]) => meet(box, other))) faults.push(`${title}: ${text} overlaps`);
    });
    if (!plot.querySelector(".cartesianlayer :is(.point, .js-line, .hm image)")) faults.push(`${title} is empty`);
  }
  for (const part of document.querySelectorAll("nav a, main :is(p, li, th, td, dd, h1, h3, pre, select, input, button)")) {
    const [box, frame] = [part, part.closest("figure, .card, body")].map((each) => each.getBoundingClientRect());
    const spills = part.matches("th, td, p, pre") && part.scrollWidth > part.clientWidth + 1;
    if (box.width && (spills || !within(box, frame))) faults.push(`${part.textContent} does not fit`);
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  return faults;
}
