// Updates an element's content to match new HTML by changing only the nodes that differ,
// which preserves the focus, partly entered text and a click in progress.
// Elements with data-morph-ignore are managed by another script and are left unchanged.
import { isFormFrozen } from "./form_edits.js";

export function morphElement(element, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  morphChildren(element, template.content);
}

const getNodeKey = (node) => node.id || node.dataset?.request || node.nodeName;
const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;

function morphChildren(parent, targetParent) {
  const unmatchedNodes = [...parent.childNodes];
  const children = [...targetParent.childNodes].map((targetNode) => {
    const index = unmatchedNodes.findIndex((node) => getNodeKey(node) === getNodeKey(targetNode));
    return index < 0 ? targetNode : morphNode(unmatchedNodes.splice(index, 1)[0], targetNode);
  });
  unmatchedNodes.forEach((node) => node.remove());
  // Moving an element blurs it and drops a text selection in it. Elements are therefore ordered first, ignoring
  // the text between them, and the focused child stays while its siblings are moved.
  positionNodes(parent, children.filter(isElement), "nextElementSibling", (child) => !child.contains(document.activeElement));
  positionNodes(parent, children, "nextSibling", (child) => !isElement(child));
}

function positionNodes(parent, nodes, siblingProperty, isMovable) {
  let nextSibling = null;
  for (const node of nodes.toReversed()) {
    const isInPosition = node.parentNode === parent && node[siblingProperty] === nextSibling;
    if (!isInPosition && isMovable(node)) parent.insertBefore(node, nextSibling);
    nextSibling = node;
  }
}

function morphNode(node, targetNode) {
  if (node.dataset?.morphIgnore !== undefined || isFormFrozen(node)) return node;
  if (node.nodeName === "DETAILS") targetNode.open = node.open;
  if (node.isEqualNode(targetNode)) return node;
  if (!isElement(node)) {
    node.data = targetNode.data;
    return node;
  }
  const isLazilyLoaded = node.getAttribute("href") === targetNode.dataset.href; // See lazy_images.js.
  for (const { name } of [...node.attributes]) {
    if (!targetNode.hasAttribute(name) && !(name === "href" && isLazilyLoaded)) node.removeAttribute(name);
  }
  for (const { name, value } of targetNode.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  morphChildren(node, targetNode);
  return node;
}
