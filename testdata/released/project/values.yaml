settings: {ratio: 0.5, large: 10000000, nothing: null, list: [a, 1, true], text: "grüße\n"}
side: {enabled: true}
