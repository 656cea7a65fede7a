// What the map and the timeline share.

const cssColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const canvasFont = (size, weight = 400) => `${weight} ${size}px ${getComputedStyle(document.body).fontFamily}`;

// Returns a function that asks for `draw(context, width, height)` on the next frame.
function painter(canvas, draw) {
  let asked = false;
  const paint = () => {
    asked = false;
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width || !height) return;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.textBaseline = "middle";
    context.lineJoin = "round";
    draw(context, width, height);
  };
  const ask = () => {
    if (!asked) requestAnimationFrame(paint);
    asked = true;
  };
  new ResizeObserver(paint).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", ask);
  canvas.addEventListener("pointerleave", showTooltip);
  return ask;
}

function fillCircle(context, x, y, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
}

// One frame's labels: they never cover each other, and each knows what it names.
class Labels {
  constructor(context) {
    this.context = Object.assign(context, {
      font: canvasFont(11.5, 600), textAlign: "center", globalAlpha: 1, lineWidth: 3,
      strokeStyle: cssColour("card"), fillStyle: cssColour("ink"),
    });
    this.boxes = [];
  }

  // At the first of `heights` where there is room.
  draw(subject, lines, x, ...heights) {
    const { context } = this;
    const across = Math.max(...lines.map((line) => context.measureText(line).width)) / 2 + 4;
    const down = 6.5 * lines.length + 1;
    x = Math.max(across, Math.min(x, context.canvas.clientWidth - across));
    const y = heights.find((height) => !this.at(x, height, across, down));
    if (y === undefined) return;
    this.boxes.push({ subject, x, y, across, down });
    for (const method of ["strokeText", "fillText"]) {
      lines.forEach((line, row) => context[method](line, x, y + 13 * (row - (lines.length - 1) / 2)));
    }
  }

  at(x, y, across = 0, down = 0) {
    const touches = (box) => Math.abs(box.x - x) < box.across + across && Math.abs(box.y - y) < box.down + down;
    return this.boxes.find(touches)?.subject;
  }
}
