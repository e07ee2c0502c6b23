// SVG element creation for the zone and control point editors.
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export function appendSvgElement(parent, tagName, attributes) {
  const element = parent.appendChild(document.createElementNS(SVG_NAMESPACE, tagName));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
