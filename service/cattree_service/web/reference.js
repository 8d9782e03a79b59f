const holder = document.getElementById("reference");
const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
document.documentElement.classList.toggle("dark-mode", isDark);

// No example can know an id, so theirs stands for the last job, dataset or batch made on this page.
const { exampleId } = holder.dataset;
const made = {};

function noteId(answer) {
  const [, kind, id] = /(\w+)\/([^/]+)$/.exec(answer.headers?.location ?? "") ?? [];
  if (id) made[kind] = id;
  return answer;
}

function fillId(request) {
  for (const [kind, id] of Object.entries(made)) {
    request.url = request.url.replace(`/${kind}/${exampleId}`, `/${kind}/${id}`);
  }
  if (made.datasets && typeof request.body === "string") {
    const field = new RegExp(`("dataset":\\s*")${exampleId}`);
    request.body = request.body.replace(field, (_, start) => start + made.datasets);
  }
  return request;
}

SwaggerUIBundle({
  domNode: holder,
  url: holder.dataset.url,
  validatorUrl: null, // Without a validator, nothing is sent to swagger.io.
  deepLinking: true,
  defaultModelsExpandDepth: 0, // The list of schemas is slow to draw, so it starts folded.
  requestInterceptor: fillId,
  responseInterceptor: noteId,
});
