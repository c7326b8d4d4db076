// Drag, pinch, wheel and click handling for mouse and touch. A position is [x, y] in pixels from the top left corner.

const MAX_CLICK_DISTANCE = 5; // a pointer that moves this many pixels while pressed is a drag

// `onMove(from, to, zoom)` must move the point at position `from` to position `to`, and scale by `zoom` around it.
function addGestureListeners(element, { onMove, onClick, onHover }) {
  const pressedPointers = new Map(); // pointerId -> position
  let dragDistance = 0;

  function getPosition(event) {
    const bounds = element.getBoundingClientRect();
    return [event.clientX - bounds.left, event.clientY - bounds.top];
  }

  // A single pointer has a constant separation of 1, so it pans without zooming.
  function measurePointers() {
    const [first, second = first] = pressedPointers.values();
    return {
      center: [(first[0] + second[0]) / 2, (first[1] + second[1]) / 2],
      separation: Math.hypot(first[0] - second[0], first[1] - second[1]) || 1,
    };
  }

  element.onpointerdown = (event) => {
    if (event.button !== 0) return;
    dragDistance = pressedPointers.size ? Infinity : 0; // a multi-touch gesture is never a click
    pressedPointers.set(event.pointerId, getPosition(event));
    element.setPointerCapture(event.pointerId);
  };
  element.onpointermove = (event) => {
    if (!pressedPointers.has(event.pointerId)) {
      onHover(getPosition(event));
      return;
    }
    const previous = measurePointers();
    pressedPointers.set(event.pointerId, getPosition(event));
    const current = measurePointers();
    dragDistance += Math.hypot(current.center[0] - previous.center[0], current.center[1] - previous.center[1]);
    onMove(previous.center, current.center, current.separation / previous.separation);
  };
  element.onpointerup = (event) => {
    const wasPressed = pressedPointers.delete(event.pointerId);
    if (wasPressed && dragDistance < MAX_CLICK_DISTANCE) onClick(getPosition(event));
  };
  element.onpointercancel = (event) => pressedPointers.delete(event.pointerId);
  element.onwheel = (event) => {
    event.preventDefault();
    const position = getPosition(event);
    const deltaScale = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 500 : 15;
    onMove(position, position, Math.exp(-event.deltaY / deltaScale));
  };
}
