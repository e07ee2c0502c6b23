// Lazy loading for SVG images, which lack it natively: copies data-href to href near the viewport.
const UNLOADED_IMAGE_SELECTOR = "image[data-href]:not([href])";

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) target.querySelectorAll(UNLOADED_IMAGE_SELECTOR).forEach((image) => image.setAttribute("href", image.dataset.href));
    }
  },
  { rootMargin: "200px" },
);

export function observeLazyImages() {
  observer.disconnect(); // Observed elements may have been removed from the document.
  for (const image of document.querySelectorAll(UNLOADED_IMAGE_SELECTOR)) observer.observe(image.ownerSVGElement);
}
