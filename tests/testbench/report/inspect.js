// Runs in the browser, on a page whose charts are drawn, and returns what is wrong with its layout.
() => {
  const charts = [...document.querySelectorAll(".chart")];
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
  const collisions = charts.flatMap((chart) => {
    const labels = [...chart.querySelectorAll("text")].map((each) => [each.textContent, each.getBoundingClientRect()]);
    return labels.flatMap(([a, box], n) => labels.slice(0, n).filter(([, other]) => overlap(box, other)).map(([b]) => `${a} on ${b}`));
  });
  const empty = charts.filter((each) => !each.querySelector(".trace path, .hm image") || each.clientWidth < 400);
  return [
    ...collisions,
    ...empty.map((each) => `${each.ariaLabel} is empty`),
    ...[...document.querySelectorAll("[src], .chart a[href]")].map((each) => each.outerHTML),
    ...(document.documentElement.scrollWidth > innerWidth ? ["the page overflows"] : []),
  ];
}
