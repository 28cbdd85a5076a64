// Starts Swagger UI. Its validator badge would call another host.

SwaggerUIBundle({ dom_id: "#docs", url: "openapi.json", deepLinking: true, validatorUrl: null });
