// Measure the report's layout in each iframe, and store the results as JSON in the title.

function measureLayout(frame) {
  const page = frame.contentDocument, width = page.documentElement.clientWidth;
  const queryAll = (name, within = page) => [...within.querySelectorAll(name)];
  const getBox = element => element.getBoundingClientRect();
  const isInView = element => element.checkVisibility()
    && getBox(element).left >= 0 && getBox(element).right <= width;
  const getFontSize = element => parseFloat(frame.contentWindow.getComputedStyle(element).fontSize);
  const hasOverlap = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const hasScrollHint = scrolling => scrolling.previousElementSibling?.checkVisibility()
    && scrolling.previousElementSibling.innerText.includes("Scroll sideways");

  const opening = queryAll("figure svg, figure img").map(getBox);
  const initialText = page.body.innerText;
  queryAll("details:not([open]) > summary").forEach(summary => summary.click());
  const matrix = queryAll(".matrix").sort((a, b) => b.rows.length - a.rows.length)[0];
  matrix.parentNode.scrollLeft = 9999;
  const labels = queryAll(".curve text");
  const tables = queryAll(".scroll > table:not(.matrix)");

  return {
    initialText,
    text: page.body.innerText,
    opening: opening.filter(one => one.width > 60 && one.bottom < frame.clientHeight).length,
    answersInView: getBox(queryAll("h2")[0]).bottom < frame.clientHeight,
    fits: page.documentElement.scrollWidth <= width,
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
    images: queryAll("img").map(image => image.naturalWidth > 0),
    corner: matrix.rows[0].cells[0].innerText,
    rowNamesInView: [...matrix.rows].filter(row => isInView(row.cells[0])).length,
    cutWithoutHint: queryAll(".scroll")
      .filter(one => one.scrollWidth > one.clientWidth + 1 && !hasScrollHint(one)).length,
    hiddenCells: tables.flatMap(table => queryAll("td:not(:empty)", table))
      .filter(cell => !isInView(cell)).map(cell => cell.textContent),
    emptyColumns: tables.flatMap(table => queryAll("th", table).filter(head =>
      queryAll(`td:nth-child(${head.cellIndex + 1})`, table).every(cell => !cell.textContent))).length,
    smallestText: Math.min(...queryAll(".chart span, .curve text, .tiles div").map(getFontSize)),
    narrowestChart: Math.min(...queryAll(".chart svg, .curve").map(chart => getBox(chart).width)),
    curveHeights: queryAll(".curve circle").map(point => -getBox(point).top),
    curveLabels: labels.filter(label => isInView(label)
      && labels.every(other => other === label || !hasOverlap(getBox(label), getBox(other))))
      .map(label => label.textContent),
    parts: Object.fromEntries(queryAll(".parts rect").map(bar =>
      [bar.parentNode.previousElementSibling.firstChild.data.trim(), getBox(bar).width])),
    downloads: Object.fromEntries(queryAll("a[download]").filter(isInView).map(a => [a.download, a.href])),
    deadLinks: queryAll("a[href^='#']").filter(link => !page.querySelector(link.hash)).length,
  };
}

onload = () => {
  const frames = [...document.querySelectorAll("iframe")];
  document.title = encodeURIComponent(JSON.stringify(frames.map(measureLayout)));
};
