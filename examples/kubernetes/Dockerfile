# From the repository's root: docker build -f examples/kubernetes/Dockerfile -t pg2delta:0.3.0 .
FROM node:22-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig*.json ./
COPY scripts scripts
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:22-slim
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
USER 1000
ENTRYPOINT ["node", "/app/dist/pg2delta.cjs"]
CMD ["--help"]
